// What a caller hands to a session, and what comes back. Options have the names of the command's flags.

import type { Model } from "./model.js";

/** Any typed array of numbers, or a plain array. Only a `Float32Array` is taken as `f32`: others keep all their digits. */
export type Numbers = ArrayLike<number>;

/** Rows of `columns` values, end to end. */
export interface DenseMatrix {
  values: Numbers;
  columns: number;
}

/** Compressed sparse rows: row `i` has the `values` and `indices` from `rowStarts[i]` up to `rowStarts[i + 1]`. */
export interface SparseMatrix extends DenseMatrix {
  indices: Numbers;
  rowStarts: Numbers;
}

export type Matrix = DenseMatrix | SparseMatrix;

export interface ArrayData {
  x: Matrix;
  /** Each row's label or value, or a matrix of several values for each row. */
  y: Numbers | readonly string[] | DenseMatrix;
  /** Each row's weight. */
  weights?: Numbers;
}

export type Bytes = Blob | ArrayBuffer | ArrayBufferView;

/** A column's header, or its number from 1. */
export type ColumnName = string | number;

/** A table, LIBSVM text or a `.npz` file, which may be compressed by gzip or bzip2. */
export interface FileData {
  file: Bytes;
  /** It tells the format. The default is the name of a `File`, or else `data.txt`: a table or LIBSVM text. */
  name?: string;
  /** The column or columns to predict. The default is the last. */
  label?: ColumnName | readonly ColumnName[];
  drop?: readonly ColumnName[];
  categorical?: readonly ColumnName[];
  /** The column of the rows' weights. */
  weight?: ColumnName;
  /** Whether the first row is a header. By default that is found out. */
  header?: boolean;
  skipMissing?: boolean;
}

/** `"digits"` is the built-in set of 8 × 8 pixels from 0 to 16, which brings its own test rows. */
export type Data = ArrayData | FileData | "digits";

export interface OpenOptions {
  /** `auto` takes a hardware GPU, or else the CPU. `gpu` also takes a software adapter, and fails if there is none. */
  device?: "auto" | "gpu" | "cpu";
  /** The default is `console.warn`. */
  onWarning?: (message: string) => void;
}

export interface DeviceInfo {
  name: string;
  backend: "webgpu" | "cpu";
  /** Whether the adapter emulates a GPU on the CPU. Its times say nothing about a GPU. */
  software: boolean;
  /** Why `auto` took the CPU, if it did. */
  fallbackReason: string | null;
}

export interface JobOptions {
  /** Aborting it stops the job at once, and rejects the job's promise with the signal's reason. */
  signal?: AbortSignal;
}

type Suggested<Name extends string> = Name | (string & {});

export type Loss = Suggested<
  | "softmax"
  | "logistic"
  | "hinge"
  | "squared-hinge"
  | "smoothed-hinge"
  | "multi-label"
  | "square"
  | "huber"
  | "poisson"
  | "gamma"
  | "quantile"
>;

export type Activation = "relu" | "tanh" | "sigmoid" | "gelu" | "sine" | "exp";

interface FitOptions extends JobOptions {
  /** Without one, the labels must clearly be classes. */
  loss?: Loss;
  /** A model to train further. */
  init?: Model;
  /** Rows to compute `metrics` on. */
  test?: ArrayData | FileData;
  /** The fraction of the rows to set aside for `metrics`, in place of `test`. */
  holdout?: number;
  standardize?: boolean;
  epochs?: number;
  batch?: number;
  lr?: number;
  seed?: number;
}

export interface TrainOptions extends FitOptions {
  /** The hidden layers' widths. The default is `[128]`. */
  hidden?: readonly number[];
  activation?: Activation;
  outputActivation?: Activation;
  encoding?: "frequency" | "grid" | "one-blob" | "spherical-harmonics";
  dropout?: number;
  optimizer?: Suggested<"adam" | "adamw" | "sgd" | "rmsprop" | "adagrad" | "ftml" | "lion" | "muon">;
  weightDecay?: number;
  schedule?: "constant" | "cosine";
  /** The fraction of the rows that early stopping holds out. */
  validation?: number;
  patience?: number;
  /** Rows whose scores come with each report of progress. */
  preview?: Matrix;
  /** Called at most twenty times a second. */
  onProgress?: (progress: TrainingProgress) => void;
}

export interface TrainingProgress {
  steps: number;
  plannedSteps: number;
  /** One for each finished epoch. */
  losses: number[];
  validationLosses: number[];
  /** The network's present scores for the rows of the option `preview`, end to end. */
  preview?: Float64Array;
}

export interface SolveOptions extends FitOptions {
  l1?: number;
  l2?: number;
  /** A factor on each feature's `l1` and `l2`. */
  penaltyFactors?: Numbers;
  quantile?: number;
  huberDelta?: number;
  intercept?: boolean;
  /** Bounds on every weight. */
  lower?: number;
  upper?: number;
  /** A fused lasso. An edge is two features, counted from 0, and then perhaps a weight. */
  graph?: { edges: readonly (readonly number[])[]; strength: number };
  /** A group lasso, on features counted from 0. */
  groups?: { members: readonly (readonly number[])[]; strength: number };
  totalVariation?: number;
  solver?: Suggested<"auto" | "lbfgs" | "working-set" | "fista" | "saga" | "svrg" | "sdca" | "admm">;
  /** The relative duality gap to stop at. */
  tol?: number;
  /** Called at most twenty times a second. */
  onProgress?: (round: Round) => void;
}

export interface Round {
  epochs: number;
  seconds: number;
  objective: number | null;
  gap: number | null;
}

/** As scikit-learn defines them. Each is `null` where it does not apply. */
export interface Metrics {
  accuracy: number | null;
  auc: number | null;
  logLoss: number | null;
  classes: { label: string; rows: number; precision: number | null; recall: number | null }[];
  rmse: number | null;
  r2: number | null;
  /** The mean Poisson, gamma or quantile loss. */
  loss: number | null;
}

interface Run {
  model: Model;
  objective: number;
  /** One for each epoch of a network, or round of a solver. */
  losses: number[];
  rows: number;
  testRows: number;
  /** On the test rows, if there are any. */
  metrics: Metrics | null;
  epochs: number;
  steps: number;
  seconds: number;
}

export interface Fit extends Run {
  validationLosses: number[];
}

export interface Solution extends Run {
  /** The relative duality gap, which bounds the objective's distance from the optimum. */
  gap: number | null;
  converged: boolean;
  solver: string;
  rounds: Round[];
}

/** A row of a file that cannot be predicted, such as an empty one, keeps its place, with `null` and NaN. */
export interface Predictions {
  rows: number;
  outputs: number;
  /** Rows by outputs: a classifier's logits, or a regression model's values. */
  scores: Float64Array;
  labels: (string | null)[] | null;
  /** Rows by the model's labels. */
  probabilities: Float64Array | null;
}

export interface ColumnPreview {
  /** Its place in the file, from 1. */
  number: number;
  name: string | null;
  /** Its first cells, at most a thousand. */
  cells: string[];
  numeric: boolean;
}

export interface CheckOptions extends JobOptions {
  onProgress?: (progress: { done: number; total: number }) => void;
}

export interface CheckReport {
  passed: boolean;
  /** Each case's largest difference from the CPU backend, relative to its largest value. */
  cases: { name: string; error: number; passed: boolean }[];
  /** What a bug report should say of the adapter, by topic. */
  facts: Record<string, string>;
}

export interface BenchmarkOptions extends JobOptions {
  /** The values in a tensor, or the rows in a batch. By default a software adapter gets 64 times fewer. */
  size?: number;
  /** How long to time it for. The default is 0.5. */
  seconds?: number;
}

export interface Timing {
  workload: string;
  size: number;
  /** The median time of a step. */
  seconds: number;
  dispatches: number;
}
