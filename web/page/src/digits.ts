// The section in which a network reads a drawn digit.

import type { Model, Session } from "gradwell";

import { describeDevice, onDeviceChange, openSession } from "./device";
import { create, find } from "./dom";
import { count, duration, percent } from "./format";
import { Pad } from "./pad";
import { Status, Task } from "./task";

const deviceLine = new Status("device");
const guess = find("guess", HTMLOutputElement);
const bars = Array.from({ length: 10 }, () => create("progress", { value: 0 }));
find("chances", HTMLElement).append(...bars.map((bar, digit) => create("label", {}, String(digit), bar)));

let session: Session | undefined;
let model: Model | undefined;
let isReading = false;
let isStale = false;

const pad = new Pad(find("pad", HTMLCanvasElement), () => void read());
const task = new Task("digits", train);

async function openDevice(signal: AbortSignal): Promise<Session> {
  const opened = await openSession().catch((error: unknown) => {
    if (!signal.aborted) deviceLine.fail(error);
    throw error;
  });
  if (signal.aborted) opened.close();
  signal.throwIfAborted();
  return opened;
}

async function train(signal: AbortSignal): Promise<void> {
  task.status.say("Training…");
  session ??= await openDevice(signal);
  deviceLine.say(describeDevice(session.device));
  const fit = await session.train("digits", {
    // Standardising would magnify the corners, which the data set leaves blank and a visitor may not.
    standardize: false,
    dropout: 0.2,
    lr: 0.003,
    schedule: "cosine",
    signal,
    onProgress: ({ steps, plannedSteps }) => {
      task.showProgress(steps / plannedSteps);
    },
  });
  model = fit.model;
  task.status.say(
    `Trained in ${duration(fit.seconds)}. It reads ${percent(fit.metrics?.accuracy ?? 0)} of ${count(fit.testRows)} unseen digits right.`,
  );
  await read();
}

/** Shows the guess for the drawing. Strokes that come meanwhile are read together, afterwards. */
async function read(): Promise<void> {
  isStale = true;
  if (isReading) return;
  isReading = true;
  try {
    while (isStale) {
      isStale = false;
      const values = pad.counts();
      const found = values && model && (await session?.predict(model, { values, columns: values.length }));
      guess.value = found?.labels?.[0] ?? "–";
      bars.forEach((bar, digit) => (bar.value = found?.probabilities?.[digit] ?? 0));
    }
  } catch (error) {
    if (session) task.status.fail(error);
  }
  isReading = false;
}

export function startDigits(): void {
  find("pad-clear", HTMLButtonElement).addEventListener("click", () => {
    pad.clear();
  });
  onDeviceChange(() => {
    task.stop();
    session?.close();
    session = undefined;
    void task.start();
  });
  void task.start();
}
