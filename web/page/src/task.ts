// A section's long-running work: its button, which stops it while it runs, and its line of status.

import { GradwellError } from "gradwell";

import { find } from "./dom";
import { sentence } from "./format";

export class Status {
  readonly #line: HTMLElement;

  constructor(id: string) {
    this.#line = find(id, HTMLElement);
  }

  say(text: string): void {
    this.#line.textContent = text;
    this.#line.classList.remove("error");
  }

  fail(error: unknown): void {
    const isLost = error instanceof GradwellError && error.code === "device-lost";
    const message = sentence(error instanceof Error ? error.message : String(error));
    this.say(`Error: ${message}${isLost ? " Try again, and a new device is opened." : ""}`);
    this.#line.classList.add("error");
  }
}

export class Task {
  readonly status: Status;
  readonly #button: HTMLButtonElement;
  readonly #label: string;
  readonly #bar: HTMLElement | null;
  readonly #work: (signal: AbortSignal) => Promise<void>;
  #running: AbortController | undefined;

  /** It takes the elements `NAME-run`, `NAME-status` and any `NAME-progress`. */
  constructor(name: string, work: (signal: AbortSignal) => Promise<void>) {
    this.status = new Status(`${name}-status`);
    this.#button = find(`${name}-run`, HTMLButtonElement);
    this.#label = this.#button.textContent;
    this.#bar = document.getElementById(`${name}-progress`);
    this.#work = work;
    this.#button.addEventListener("click", () => {
      if (this.#running) this.stop();
      else void this.start();
    });
  }

  /** Starts the work, in place of any that is running. */
  async start(): Promise<void> {
    this.stop();
    const running = new AbortController();
    this.#show(running);
    try {
      await this.#work(running.signal);
    } catch (error) {
      if (!running.signal.aborted) this.status.fail(error);
    }
    if (this.#running === running) this.#show(undefined);
  }

  stop(): void {
    if (!this.#running) return;
    this.#running.abort();
    this.#show(undefined);
    this.status.say("Stopped.");
  }

  showProgress(fraction: number): void {
    this.#bar?.setAttribute("value", String(fraction));
  }

  #show(running: AbortController | undefined): void {
    this.#running = running;
    this.#button.textContent = running ? "Stop" : this.#label;
    this.#bar?.removeAttribute("value");
    this.#bar?.toggleAttribute("hidden", !running);
  }
}
