// The section in which a model is fitted to a visitor's table.

import type { ColumnPreview, FileData, Fit, Session, Solution } from "gradwell";

import { Chart } from "./chart";
import { withSession } from "./device";
import { create, fillTable, find, onFile } from "./dom";
import { count, duration, number, sentence } from "./format";
import { hideResult, showResult } from "./table-result";
import { Task } from "./task";

const PREVIEW_ROWS = 5;
/** A numeric column with more different values is first taken for numbers. */
const MAX_GUESSED_CLASSES = 10;
const HOLDOUT = 0.2;

const settings = find("table-settings", HTMLElement);
const target = find("table-target", HTMLSelectElement);
const kind = find("table-task", HTMLSelectElement);
const modelKind = find("table-model", HTMLSelectElement);
const warnings = find("table-warnings", HTMLElement);
const chart = new Chart(find("table-chart", HTMLElement));
const task = new Task("table", train);

let file: File | undefined;
let columns: (ColumnPreview & { box: HTMLInputElement })[] = [];

function title({ name, number }: ColumnPreview): string {
  return name === null || name === "" ? `column ${String(number)}` : name;
}

/** How the reader is told a column. It tries headers first, so a number could mean another column. */
function reference({ name, number }: ColumnPreview): string | number {
  return name !== null && columns.some((other) => other.name === String(number)) ? name : number;
}

function clearOutput(): void {
  warnings.replaceChildren();
  chart.clear();
  hideResult();
}

function chooseTarget(): void {
  columns.forEach((column, index) => {
    const isTarget = index === target.selectedIndex;
    column.box.disabled = isTarget;
    if (isTarget)
      kind.value = column.numeric && new Set(column.cells).size > MAX_GUESSED_CLASSES ? "numbers" : "classes";
  });
}

function showColumns(found: ColumnPreview[]): void {
  columns = found.map((column) => ({ ...column, box: create("input", { type: "checkbox", checked: true }) }));
  const rows = Math.min(PREVIEW_ROWS, found[0]?.cells.length ?? 0);
  fillTable(
    find("table-preview", HTMLTableElement),
    columns.map((column) => create("label", {}, column.box, ` ${title(column)}`)),
    Array.from({ length: rows }, (_, row) => found.map(({ cells }) => cells[row] ?? "")),
  );
  target.replaceChildren(...found.map((column) => create("option", {}, title(column))));
  target.selectedIndex = found.length - 1;
  chooseTarget();
  settings.hidden = false;
}

async function take(given: File): Promise<void> {
  task.stop();
  file = given;
  settings.hidden = true;
  clearOutput();
  task.status.say(`Reading ${given.name}…`);
  try {
    const found = await withSession((session) => session.columns({ file: given }), { device: "cpu" });
    if (file !== given) return;
    showColumns(found);
    task.status.say(
      `${given.name} has ${count(found.length)} columns. Choose the one to predict, and untick any to leave out.`,
    );
  } catch (error) {
    if (file === given) task.status.fail(error);
  }
}

async function fitNetwork(session: Session, data: FileData, signal: AbortSignal): Promise<Fit> {
  chart.reset({ x: "epoch", y: "loss", series: ["training", "validation"] });
  const draw = ({ losses, validationLosses }: Pick<Fit, "losses" | "validationLosses">): void => {
    chart.draw([losses, validationLosses]);
  };
  const loss = kind.value === "classes" ? "softmax" : "square";
  const fit = await session.train(data, {
    loss,
    epochs: 300,
    patience: 15,
    holdout: HOLDOUT,
    signal,
    onProgress: draw,
  });
  draw(fit);
  return fit;
}

async function fitLinear(session: Session, data: FileData, signal: AbortSignal): Promise<Solution> {
  const loss = kind.value === "classes" ? "softmax" : "square";
  const solution = await session.solve(data, { loss, standardize: true, holdout: HOLDOUT, signal });
  chart.reset({ x: "check", y: "duality gap", series: ["gap"], logarithmic: true });
  chart.draw([solution.rounds.map(({ gap }) => (gap !== null && gap > 0 ? gap : null))]);
  return solution;
}

async function train(signal: AbortSignal): Promise<void> {
  const label = columns[target.selectedIndex];
  if (!file || !label) return;
  const { name } = file;
  const drop = columns.filter((column) => column !== label && !column.box.checked).map(reference);
  const data: FileData = { file, label: reference(label), drop, header: label.name !== null };
  clearOutput();
  task.status.say("Training…");
  const onWarning = (message: string): void => {
    warnings.append(create("li", {}, sentence(message)));
  };
  const fit = await withSession<Fit | Solution>(
    (session) => (modelKind.value === "linear" ? fitLinear : fitNetwork)(session, data, signal),
    { onWarning },
  ).catch((error: unknown) => {
    if (!signal.aborted) chart.clear();
    throw error;
  });
  const certificate =
    "gap" in fit && fit.converged && fit.gap !== null ? ` A duality gap of ${number(fit.gap)} certifies it.` : "";
  task.status.say(
    `Trained on ${count(fit.rows)} rows in ${duration(fit.seconds)}, and scored on ${count(fit.testRows)} others.${certificate}`,
  );
  showResult(fit, name);
}

export function startTable(): void {
  onFile(find("table-file", HTMLInputElement), (given) => void take(given));
  target.addEventListener("change", chooseTarget);
}
