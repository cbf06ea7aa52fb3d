// The package's entry in a browser.

import type { Reply, Spawn } from "./protocol.js";
import { Session } from "./session.js";
import type { OpenOptions } from "./types.js";

export { GradwellError, type ErrorCode } from "./error.js";
export type { Column, Model } from "./model.js";
export type * from "./types.js";
export type { Session };

const spawn: Spawn = (receive) => {
  const worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module", name: "gradwell" });
  worker.addEventListener("message", ({ data }: MessageEvent<Reply>) => {
    receive(data);
  });
  worker.addEventListener("error", () => {
    receive({ type: "failure", code: "internal", message: "the worker's script could not be loaded" });
  });
  return {
    send(request): void {
      worker.postMessage(request);
    },
    terminate(): void {
      worker.terminate();
    },
  };
};

/** Starts a worker on a GPU, or else on the CPU with a warning. */
export function open(options: OpenOptions = {}): Promise<Session> {
  return Session.start(spawn, options);
}
