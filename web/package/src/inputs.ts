// Checks a caller's data and options, and packs them for the worker. JavaScript would turn most mistakes into zeros or NaN.

import { GradwellError } from "./error.js";
import type { Model } from "./model.js";
import type { PackedArrays, PackedData, PackedFile, PackedMatrix } from "./protocol.js";
import type { ArrayData, Bytes, Data, FileData, Matrix } from "./types.js";

/** WebAssembly has 4 GiB in all, and needs room for the parsed rows too. */
const MAX_INPUT_BYTES = 2 ** 30;
const FILE_FIELDS = ["file", "name", "label", "drop", "categorical", "weight", "header", "skipMissing"];

export function refuse(message: string): never {
  throw new GradwellError("bad-input", message);
}

function isObject(value: unknown): value is object {
  return typeof value === "object" && value !== null;
}

export function checkFields(what: string, given: unknown, known: readonly string[]): void {
  if (!isObject(given) || Symbol.iterator in given)
    refuse(`${what} must be an object with the fields ${known.join(", ")}`);
  const unknown = Object.keys(given).find((field) => !known.includes(field));
  if (unknown !== undefined)
    refuse(`the field ${JSON.stringify(unknown)} of ${what} is not one of ${known.join(", ")}`);
}

function checkSize(what: string, bytes: number): void {
  if (bytes > MAX_INPUT_BYTES)
    refuse(`${what} takes ${(bytes / 2 ** 30).toFixed(1)} GiB, and the limit in WebAssembly is 1 GiB`);
}

function checkNumbers(what: string, given: unknown): ArrayLike<number> {
  if (!Array.isArray(given) && !(ArrayBuffer.isView(given) && "length" in given)) {
    refuse(`${what} must be a typed array or an array of numbers`);
  }
  const values = given as ArrayLike<unknown>;
  const checked = Array.isArray(given) ? values.length : Math.min(values.length, 1);
  for (let index = 0; index < checked; index++) {
    const value = values[index];
    if (typeof value !== "number") {
      refuse(
        `${what}[${String(index)}] is ${value === null ? "null" : `of type ${typeof value}`}, and must be a number`,
      );
    }
  }
  checkSize(what, values.length * (given instanceof Float32Array ? 4 : 8));
  return values as ArrayLike<number>;
}

function packIndices(what: string, given: unknown): Uint32Array {
  const values = checkNumbers(what, given);
  const indices = Uint32Array.from(values);
  const wrong = indices.findIndex((index, place) => index !== values[place]);
  if (wrong >= 0) refuse(`${what}[${String(wrong)}] is ${String(values[wrong])}, and must be a whole number from 0`);
  return indices;
}

export function packMatrix(what: string, matrix: Matrix): PackedMatrix {
  checkFields(what, matrix, ["values", "columns", "indices", "rowStarts"]);
  const { columns } = matrix;
  if (!Number.isInteger(columns) || columns < 1 || columns >= 2 ** 31) {
    refuse(`${what}.columns is ${String(columns)}, and must be a whole number from 1`);
  }
  const given = checkNumbers(`${what}.values`, matrix.values);
  // A copy, since the job may wait its turn, and since a view would be sent with the whole of its buffer.
  const values = given instanceof Float32Array ? given.slice() : new Float64Array(given);
  const { rowStarts, indices } = matrix as { rowStarts?: unknown; indices?: unknown };
  if (rowStarts !== undefined || indices !== undefined) {
    return {
      form: "arrays",
      values,
      columns,
      rowStarts: packIndices(`${what}.rowStarts`, rowStarts),
      indices: packIndices(`${what}.indices`, indices),
    };
  }
  if (values.length % columns !== 0) {
    refuse(`${what} has ${String(values.length)} values, which are not whole rows of ${String(columns)}`);
  }
  return { form: "arrays", values, columns };
}

function packTargets(y: ArrayData["y"]): Pick<PackedArrays, "labels" | "targets" | "outputs"> {
  if (Array.isArray(y) && y.some((label) => typeof label === "string")) {
    const wrong = y.findIndex((label) => typeof label !== "string");
    if (wrong >= 0) refuse(`y[${String(wrong)}] is not text, as the other labels are`);
    return { labels: [...(y as string[])] };
  }
  if (isObject(y) && "columns" in y) {
    checkFields("y", y, ["values", "columns"]);
    return { targets: new Float64Array(packMatrix("y", y).values), outputs: y.columns };
  }
  return { targets: new Float64Array(checkNumbers("y", y)), outputs: 1 };
}

export async function packBytes(what: string, given: Bytes): Promise<Uint8Array> {
  if (given instanceof Blob) {
    checkSize(what, given.size);
    const unreadable = (cause: unknown): never => refuse(`${what} cannot be read: ${String(cause)}`);
    return new Uint8Array(await given.arrayBuffer().catch(unreadable));
  }
  if (!(given instanceof ArrayBuffer || ArrayBuffer.isView(given))) {
    refuse(`${what} must be a File, a Blob, an ArrayBuffer or a typed array of bytes`);
  }
  checkSize(what, given.byteLength);
  const view = ArrayBuffer.isView(given) ? given : new Uint8Array(given);
  return new Uint8Array(view.buffer, view.byteOffset, view.byteLength).slice();
}

function packFlag(what: string, given: unknown): boolean | undefined {
  return given === undefined || typeof given === "boolean" ? given : refuse(`${what} must be true or false`);
}

export async function packFile(data: FileData): Promise<PackedFile> {
  checkFields("a file's data", data, FILE_FIELDS);
  const names = (given: FileData["label"]): string[] => [given ?? []].flat().map(String);
  const [name = "data.txt"] = names(data.name ?? (data.file instanceof File ? data.file.name : undefined));
  return {
    form: "file",
    name,
    label: names(data.label),
    drop: names(data.drop),
    categorical: names(data.categorical),
    weight: names(data.weight)[0],
    header: packFlag("header", data.header),
    skipMissing: packFlag("skipMissing", data.skipMissing) ?? false,
    bytes: await packBytes(name, data.file),
  };
}

export function isFile(data: unknown): data is FileData {
  return isObject(data) && "file" in data;
}

export async function packData(data: Data): Promise<PackedData> {
  if (data === "digits") return { form: "digits" };
  if (isFile(data)) return packFile(data);
  if (!isObject(data) || !("x" in data)) refuse('the data must be { x, y }, { file } or "digits"');
  checkFields("the data", data, ["x", "y", "weights"]);
  const packed: PackedArrays = { ...packMatrix("x", data.x), ...packTargets(data.y) };
  if (data.weights !== undefined) packed.weights = new Float32Array(checkNumbers("weights", data.weights));
  return packed;
}

export function packModel(model: Model): Uint8Array {
  const isModel = isObject(model) && model.bytes instanceof Uint8Array;
  return isModel ? model.bytes : refuse("a model must come from train, solve or load");
}

export function checkControls(options: unknown): void {
  if (!isObject(options)) refuse("the options must be an object");
  const { signal, onProgress } = options as { signal?: unknown; onProgress?: unknown };
  if (signal !== undefined && !(signal instanceof AbortSignal))
    refuse("invalid option signal: it must be an AbortSignal");
  if (onProgress !== undefined && typeof onProgress !== "function")
    refuse("invalid option onProgress: it must be a function");
}

/** JSON would turn NaN into null and drop a function, and either would then mean the default. */
export function packOptions(options: object): string {
  return JSON.stringify(options, (name: string, value: unknown) => {
    if ((name === "lower" && value === -Infinity) || (name === "upper" && value === Infinity)) return undefined;
    if (typeof value === "number" && !Number.isFinite(value)) refuse(`invalid option ${name}: it is ${String(value)}`);
    if (typeof value === "function" || typeof value === "bigint")
      refuse(`invalid option ${name}: it is a ${typeof value}`);
    return ArrayBuffer.isView(value) ? Array.from(checkNumbers(name, value)) : value;
  });
}
