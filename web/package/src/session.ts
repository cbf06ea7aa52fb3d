import { Connection } from "./connection.js";
import { GradwellError } from "./error.js";
import {
  checkControls,
  checkFields,
  isFile,
  packBytes,
  packData,
  packFile,
  packMatrix,
  packModel,
  packOptions,
  refuse,
} from "./inputs.js";
import type { Model } from "./model.js";
import type { DeviceChoice, Job, Spawn } from "./protocol.js";
import type * as api from "./types.js";

interface Control extends api.JobOptions {
  onProgress?: ((progress: never) => void) | undefined;
}

/**
 * A device, and the worker that drives it. Jobs run one at a time, in the order they were asked for. A worker that is
 * aborted or loses its device is replaced at the next job.
 */
export class Session {
  readonly #spawn: Spawn;
  readonly #choice: DeviceChoice;
  readonly #warn: (message: string) => void;
  readonly #closing = new AbortController();
  #connection: Connection | undefined;
  #device!: api.DeviceInfo;
  #lastJob: Promise<unknown> = Promise.resolve();

  private constructor(spawn: Spawn, { device = "auto", onWarning }: api.OpenOptions) {
    if (!["auto", "gpu", "cpu"].includes(device))
      refuse(`invalid option device: ${JSON.stringify(device)} is not auto, gpu or cpu`);
    this.#spawn = spawn;
    this.#choice = device;
    this.#warn =
      onWarning ??
      ((message): void => {
        console.warn(`gradwell: ${message}`);
      });
  }

  /** @internal */
  static async start(spawn: Spawn, options: api.OpenOptions): Promise<Session> {
    checkFields("the options", options, ["device", "onWarning"]);
    const session = new Session(spawn, options);
    await session.#connect();
    return session;
  }

  /** Where jobs run. */
  get device(): api.DeviceInfo {
    return this.#device;
  }

  /** Trains a network. */
  train(data: api.Data, options: api.TrainOptions = {}): Promise<api.Fit> {
    return this.#run(options, async ({ init, test, preview, ...rest }) => ({
      kind: "train",
      options: packOptions(rest),
      model: init && packModel(init),
      preview: preview && packMatrix("preview", preview),
      ...(await packSplit(data, test)),
    }));
  }

  /** Fits a linear model, until a duality gap certifies it. */
  solve(data: api.Data, options: api.SolveOptions = {}): Promise<api.Solution> {
    return this.#run(options, async ({ init, test, ...rest }) => ({
      kind: "solve",
      options: packOptions(rest),
      model: init && packModel(init),
      ...(await packSplit(data, test)),
    }));
  }

  predict(model: Model, rows: api.Matrix | api.FileData, options: api.JobOptions = {}): Promise<api.Predictions> {
    return this.#runPlain(options, async () => ({
      kind: "predict",
      model: packModel(model),
      data: isFile(rows) ? await packFile(rows) : packMatrix("x", rows),
    }));
  }

  /** Scores a model on rows with labels. */
  evaluate(model: Model, data: api.Data, options: api.JobOptions = {}): Promise<api.Metrics> {
    return this.#runPlain(options, async () => ({
      kind: "evaluate",
      model: packModel(model),
      data: await packData(data),
    }));
  }

  /** Opens a model's `bytes`, or a file that the command or the Rust library saved. */
  load(file: api.Bytes, options: api.JobOptions = {}): Promise<Model> {
    return this.#runPlain(options, async () => ({ kind: "load", model: await packBytes("the model", file) }));
  }

  /** A table's columns, as its first rows show them. */
  columns(table: api.FileData, options: api.JobOptions = {}): Promise<api.ColumnPreview[]> {
    return this.#runPlain(options, async () => ({ kind: "preview", data: await packFile(table) }));
  }

  /** Compares each of the GPU's kernels with the CPU backend. */
  check(options: api.CheckOptions = {}): Promise<api.CheckReport> {
    return this.#run(options, (rest) => Promise.resolve({ kind: "check", options: packOptions(rest) }));
  }

  /** Times a workload of `gradwell bench`, such as `adam-16m` or `mlp-wide`. */
  benchmark(workload: string, options: api.BenchmarkOptions = {}): Promise<api.Timing> {
    return this.#run(options, (rest) =>
      Promise.resolve({ kind: "benchmark", options: packOptions({ ...rest, workload }) }),
    );
  }

  /** Ends the worker, and rejects the jobs that are not done. Models stay usable. */
  close(): void {
    const reason = new GradwellError("closed", "the session is closed");
    this.#closing.abort(reason);
    this.#connection?.close(reason);
  }

  async #connect(): Promise<Connection> {
    if (this.#connection?.isOpen) return this.#connection;
    const connection = new Connection(this.#spawn, this.#warn);
    this.#connection = connection;
    try {
      this.#device = (await connection.request({ kind: "open", device: this.#choice })) as api.DeviceInfo;
    } catch (error) {
      connection.close(error);
      throw error;
    }
    return connection;
  }

  /** Runs a job that has no settings. */
  async #runPlain<Result>(options: api.JobOptions, pack: () => Promise<Job>): Promise<Result> {
    checkFields("the options", options, ["signal"]);
    return this.#run(options, pack);
  }

  async #run<Options extends Control, Result>(
    options: Options,
    pack: (settings: Omit<Options, keyof Control>) => Promise<Job>,
  ): Promise<Result> {
    checkControls(options);
    const { signal, onProgress, ...settings } = options;
    const signals = signal ? [signal, this.#closing.signal] : [this.#closing.signal];
    for (const each of signals) each.throwIfAborted();
    const packing = pack(settings);
    const previous = this.#lastJob;
    let isRunning = false;
    const run = async (): Promise<unknown> => {
      const [job] = await Promise.all([packing, previous]);
      for (const each of signals) each.throwIfAborted();
      isRunning = true;
      const connection = await this.#connect();
      for (const each of signals) each.throwIfAborted();
      return connection.request(job, onProgress);
    };
    const running = run();
    this.#lastJob = Promise.allSettled([previous, running]).then(() => undefined);

    const done = new AbortController();
    const aborted = new Promise<never>((_, reject) => {
      const stop = ({ target }: Event): void => {
        const reason = (target as AbortSignal).reason as Error;
        if (isRunning) this.#connection?.close(reason);
        reject(reason);
      };
      for (const each of signals) each.addEventListener("abort", stop, { signal: done.signal });
    });
    try {
      return (await Promise.race([running, aborted])) as Result;
    } finally {
      done.abort();
    }
  }
}

async function packSplit(data: api.Data, test: api.Data | undefined): Promise<Pick<Job, "data" | "test">> {
  const [packed, packedTest] = await Promise.all([packData(data), test && packData(test)]);
  return { data: packed, test: packedTest };
}
