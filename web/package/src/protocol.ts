// The messages between a session and its worker. `web/wasm` reads the same shapes.

import type { ErrorCode } from "./error.js";
import type { OpenOptions } from "./types.js";

export type DeviceChoice = NonNullable<OpenOptions["device"]>;

export interface PackedMatrix {
  form: "arrays";
  values: Float32Array | Float64Array;
  columns: number;
  rowStarts?: Uint32Array;
  indices?: Uint32Array;
}

export interface PackedArrays extends PackedMatrix {
  labels?: string[];
  targets?: Float64Array;
  outputs?: number;
  weights?: Float32Array;
}

export interface PackedFile {
  form: "file";
  name: string;
  bytes: Uint8Array;
  label: string[];
  drop: string[];
  categorical: string[];
  weight: string | undefined;
  header: boolean | undefined;
  skipMissing: boolean;
}

export type PackedData = PackedArrays | PackedFile | { form: "digits" };

export interface Job {
  kind: "train" | "solve" | "predict" | "evaluate" | "load" | "preview" | "check" | "benchmark";
  /** JSON. */
  options?: string;
  data?: PackedData;
  test?: PackedData | undefined;
  preview?: PackedMatrix | undefined;
  model?: Uint8Array | undefined;
}

export type Request = { kind: "open"; device: DeviceChoice } | Job;

/** A request gets any number of warnings and reports of progress, and then a result or a failure. */
export type Reply =
  | { type: "warning"; message: string }
  | { type: "progress"; progress: unknown }
  | { type: "result"; result: unknown }
  | { type: "failure"; code: ErrorCode; message: string };

/** A worker, as its session sees it. */
export interface Channel {
  send(request: Request): void;
  terminate(): void;
}

export type Spawn = (receive: (reply: Reply) => void) => Channel;
