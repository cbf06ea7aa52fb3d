// The section in which update rules race to learn an image.

import type { Session, TrainOptions } from "gradwell";

import { Chart } from "./chart";
import { withSession } from "./device";
import { create, find, onFile } from "./dom";
import { duration } from "./format";
import { decode, juliaSet, paint, sample, type Pixels } from "./picture";
import { Task } from "./task";

const RULES = [
  { name: "Adam", optimizer: "adam", lr: 0.01, checked: true },
  { name: "Muon", optimizer: "muon", lr: 0.01, checked: true },
  { name: "RMSprop", optimizer: "rmsprop", lr: 0.003, checked: false },
  { name: "Lion", optimizer: "lion", lr: 0.002, checked: false },
  { name: "FTML", optimizer: "ftml", lr: 0.01, checked: false },
  { name: "SGD", optimizer: "sgd", lr: 0.1, checked: true },
];
type Rule = (typeof RULES)[number];

/** The image's longer side, and the work to spend on it. */
const ON_GPU = { side: 256, epochs: 100, batch: 2048 };
const ON_CPU = { side: 96, epochs: 60, batch: 256 };

const boxes = RULES.map((rule) => ({ rule, box: create("input", { type: "checkbox", checked: rule.checked }) }));
const encoding = find("field-encoding", HTMLSelectElement);
const pictures = find("field-pictures", HTMLElement);
const chart = new Chart(find("field-chart", HTMLElement));
const task = new Task("field", race);
let picture = juliaSet(ON_GPU.side);
let latestFile: File | undefined;

/** The peak signal-to-noise ratio of a square loss, which is half the sum over the three colours. */
function decibels(loss: number): number {
  return -10 * Math.log10(Math.max((2 * loss) / 3, 1e-10));
}

function showTarget(name: string): void {
  const pixels = sample(picture, ON_GPU.side);
  paint(find("field-target", HTMLCanvasElement), pixels, pixels.colours.values);
  find("field-name", HTMLElement).textContent = name;
  clearRace();
}

function clearRace(): void {
  pictures.replaceChildren(...[...pictures.children].slice(0, 1));
  chart.clear();
}

/** A rule's picture and curve. */
class Lane {
  curve: number[] = [];
  readonly #rule: Rule;
  readonly #canvas: HTMLCanvasElement;
  readonly #caption: HTMLElement;

  constructor(rule: Rule) {
    this.#rule = rule;
    const { width, height } = find("field-target", HTMLCanvasElement);
    this.#canvas = create("canvas", { width, height, role: "img", ariaLabel: `What ${rule.name} has learnt` });
    this.#caption = create("figcaption", {}, rule.name);
    pictures.append(create("figure", {}, this.#canvas, this.#caption));
  }

  async run(session: Session, signal: AbortSignal, onChange: () => void): Promise<void> {
    const { backend, software } = session.device;
    const { side, ...work } = backend === "webgpu" && !software ? ON_GPU : ON_CPU;
    const pixels = sample(picture, side);
    const options: TrainOptions = {
      ...work,
      ...(encoding.value && { encoding: encoding.value as "frequency" | "grid" }),
      hidden: [64, 64],
      loss: "square",
      optimizer: this.#rule.optimizer,
      lr: this.#rule.lr,
      schedule: "cosine",
      preview: pixels.places,
      signal,
      onProgress: ({ losses, preview = [] }) => {
        this.#show(pixels, preview, losses);
        onChange();
      },
    };
    const fit = await session.train({ x: pixels.places, y: pixels.colours }, options);
    const { scores } = await session.predict(fit.model, pixels.places, { signal });
    this.#show(pixels, scores, fit.losses);
    this.#caption.append(` in ${duration(fit.seconds)}`);
    onChange();
  }

  fail(): void {
    this.#caption.textContent = `${this.#rule.name}: failed`;
  }

  #show(pixels: Pixels, colours: ArrayLike<number>, losses: number[]): void {
    paint(this.#canvas, pixels, colours);
    this.curve = losses.map(decibels);
    const last = this.curve.at(-1);
    if (last !== undefined) this.#caption.textContent = `${this.#rule.name}: ${last.toFixed(1)} dB`;
  }
}

async function race(signal: AbortSignal): Promise<void> {
  const rules = boxes.filter(({ box }) => box.checked).map(({ rule }) => rule);
  if (rules.length === 0) throw new Error("choose at least one rule");
  clearRace();
  task.status.say("Racing…");
  chart.reset({ x: "epoch", y: "signal to noise, dB", series: rules.map(({ name }) => name) });
  const lanes = rules.map((rule) => new Lane(rule));
  const draw = (): void => {
    chart.draw(lanes.map(({ curve }) => curve));
  };
  const failures: unknown[] = [];
  await Promise.all(
    lanes.map((lane) =>
      withSession((session) => lane.run(session, signal, draw)).catch((error: unknown) => {
        if (!signal.aborted) lane.fail();
        failures.push(error);
      }),
    ),
  );
  if (failures.length > 0) throw failures[0];
  const scores = lanes.map(({ curve }) => curve.at(-1) ?? 0);
  task.status.say(`${rules[scores.indexOf(Math.max(...scores))]?.name ?? ""} comes closest.`);
}

async function take(file: File): Promise<void> {
  task.stop();
  latestFile = file;
  try {
    const decoded = await decode(file);
    if (latestFile !== file) return;
    if (picture instanceof ImageBitmap) picture.close();
    picture = decoded;
    showTarget(file.name);
    await task.start();
  } catch (error) {
    if (latestFile === file) task.status.fail(error);
  }
}

export function startField(): void {
  find("field-rules", HTMLElement).append(...boxes.map(({ rule, box }) => create("label", {}, box, ` ${rule.name}`)));
  onFile(find("field-file", HTMLInputElement), (file) => void take(file));
  showTarget("A Julia set");
}
