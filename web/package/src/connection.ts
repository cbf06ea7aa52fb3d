// One worker's life.

import { GradwellError } from "./error.js";
import type { Channel, Reply, Request, Spawn } from "./protocol.js";

interface Pending {
  resolve: (result: unknown) => void;
  reject: (reason: unknown) => void;
  onProgress: ((progress: never) => void) | undefined;
}

/** After any other failure, the device or the module's memory cannot be trusted. */
const HARMLESS: readonly string[] = ["bad-input", "diverged"];

/** Passes one request at a time to a worker. */
export class Connection {
  readonly #channel: Channel;
  readonly #warn: (message: string) => void;
  #pending: Pending | undefined;
  #isOpen = true;

  constructor(spawn: Spawn, warn: (message: string) => void) {
    this.#warn = warn;
    this.#channel = spawn((reply) => {
      try {
        if (this.#isOpen) this.#receive(reply);
      } catch (thrownByCallback) {
        this.close(thrownByCallback);
      }
    });
  }

  get isOpen(): boolean {
    return this.#isOpen;
  }

  request(request: Request, onProgress?: Pending["onProgress"]): Promise<unknown> {
    return new Promise((resolve, reject) => {
      this.#pending = { resolve, reject, onProgress };
      this.#channel.send(request);
    });
  }

  /** Ends the worker wherever it is, which frees its memory and its device, and rejects its request with `reason`. */
  close(reason: unknown): void {
    this.#isOpen = false;
    this.#channel.terminate();
    this.#takePending()?.reject(reason);
  }

  #takePending(): Pending | undefined {
    const pending = this.#pending;
    this.#pending = undefined;
    return pending;
  }

  #receive(reply: Reply): void {
    switch (reply.type) {
      case "warning":
        this.#warn(reply.message);
        break;
      case "progress":
        this.#pending?.onProgress?.(reply.progress as never);
        break;
      case "result":
        this.#takePending()?.resolve(reply.result);
        break;
      case "failure": {
        const error = new GradwellError(reply.code, reply.message);
        if (HARMLESS.includes(reply.code)) this.#takePending()?.reject(error);
        else this.close(error);
      }
    }
  }
}
