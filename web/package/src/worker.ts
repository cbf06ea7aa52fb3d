// The worker of a browser.

import { failure, serve } from "./engine.js";
import type { Reply, Request } from "./protocol.js";

function send(reply: Reply): void {
  postMessage(reply);
}

const answer = serve(send, (url) => url);
addEventListener("message", ({ data }: MessageEvent<Request>) => {
  answer(data);
});
// A trap in one of the module's tasks settles no promise of ours.
addEventListener("error", (event) => {
  event.preventDefault();
  send(failure(event.error));
});
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  send(failure(event.reason));
});
