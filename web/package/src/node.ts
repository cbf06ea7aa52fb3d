// The package's entry in Node.js, which has only the CPU backend.

import { Worker } from "node:worker_threads";

import type { Reply, Spawn } from "./protocol.js";
import { Session } from "./session.js";
import type { OpenOptions } from "./types.js";

export { GradwellError } from "./error.js";

const spawn: Spawn = (receive) => {
  // The worker would inherit flags such as --input-type, which are only for the main script.
  const worker = new Worker(new URL("./node-worker.js", import.meta.url), { execArgv: [] });
  worker.on("message", (reply: Reply) => {
    // An idle session does not keep the process alive.
    if (reply.type === "result" || reply.type === "failure") worker.unref();
    receive(reply);
  });
  worker.on("error", (error: Error) => {
    receive({ type: "failure", code: "internal", message: error.message });
  });
  return {
    send(request): void {
      worker.ref();
      worker.postMessage(request);
    },
    terminate(): void {
      void worker.terminate();
    },
  };
};

export function open(options: OpenOptions = {}): Promise<Session> {
  return Session.start(spawn, options);
}
