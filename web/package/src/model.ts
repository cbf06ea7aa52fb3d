import type { Loss } from "./types.js";

/** How a column of the training table was used. */
export interface Column {
  name: string;
  role: string;
  categories: number;
  missing: number;
}

/** A trained model. It is plain data: it belongs to no session, and needs no freeing. */
export interface Model {
  /** The model as a safetensors file, which `Session.load`, the command and the Rust library all open. */
  readonly bytes: Uint8Array<ArrayBuffer>;
  readonly loss: Loss;
  readonly features: number;
  /** The first layer's inputs, and then each layer's units. */
  readonly widths: readonly number[];
  /** A classifier's labels, in the order of its probabilities. */
  readonly labels: readonly string[] | null;
  /** Present if it was trained on a table. */
  readonly featureNames: readonly string[] | null;
  readonly columns: readonly Column[];
  /** A linear model's weights, outputs by features. */
  readonly weights: Float32Array | null;
  readonly intercepts: readonly number[] | null;
}
