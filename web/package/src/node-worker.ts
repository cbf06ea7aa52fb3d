// The worker of Node.js.

import { readFile } from "node:fs/promises";
import { parentPort } from "node:worker_threads";

import { failure, serve } from "./engine.js";
import type { Reply } from "./protocol.js";

function send(reply: Reply): void {
  parentPort?.postMessage(reply);
}

parentPort?.on("message", serve(send, readFile));
// A trap in one of the module's tasks settles no promise of ours.
process.on("uncaughtException", (thrown) => {
  send(failure(thrown));
});
