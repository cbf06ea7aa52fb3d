export type ErrorCode =
  "bad-input" | "diverged" | "no-gpu" | "out-of-memory" | "device-lost" | "device" | "closed" | "internal";

/** What a job is rejected with, unless it was aborted. The session can go on after any but `closed`. */
export class GradwellError extends Error {
  override readonly name = "GradwellError";
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string) {
    super(message);
    this.code = code;
  }
}
