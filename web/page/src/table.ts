// The section in which a model is fitted to a visitor's table.

import {
  GradwellError,
  type ColumnPreview,
  type FileData,
  type Fit,
  type Loss,
  type Session,
  type Solution,
} from "gradwell";

import { Chart } from "./chart";
import { withSession } from "./device";
import { create, fillTable, find, onFile } from "./dom";
import { count, duration, number, sentence } from "./format";
import { explainFlags, guessTarget, isQuantity } from "./table-guesses";
import { hideResult, showResult } from "./table-result";
import { Task } from "./task";

const PREVIEW_ROWS = 5;
const HOLDOUT = 0.2;

const settings = find("table-settings", HTMLElement);
const hasHeader = find("table-header", HTMLInputElement);
const target = find("table-target", HTMLSelectElement);
const kind = find("table-task", HTMLSelectElement);
const modelKind = find("table-model", HTMLSelectElement);
const warnings = find("table-warnings", HTMLElement);
const chart = new Chart(find("table-chart", HTMLElement));
const task = new Task("table", train);

/** It has a `header` only once the visitor has set one. */
let table: (FileData & { file: File }) | undefined;
let isKindChosen = false;
let columns: (ColumnPreview & { box: HTMLInputElement })[] = [];

function title({ name, number }: ColumnPreview): string {
  return name === null || name === "" ? `column ${String(number)}` : name;
}

/** A column's number, spelt so that it is no column's header, which the reader would try first. */
function reference({ number }: ColumnPreview): string {
  let spelling = String(number);
  while (columns.some(({ name }) => name === spelling)) spelling = `0${spelling}`;
  return spelling;
}

function onWarning(message: string): void {
  warnings.append(create("li", {}, sentence(explainFlags(message))));
}

function clearOutput(): void {
  warnings.replaceChildren();
  chart.clear();
  hideResult();
}

function chooseTarget(): void {
  isKindChosen = false;
  columns.forEach((column, index) => {
    column.box.disabled = index === target.selectedIndex;
    if (column.box.disabled) kind.value = isQuantity(column) ? "numbers" : "classes";
  });
}

/** With no loss, the library refuses classes that may be a quantity. */
function chosenLoss(): { loss?: Loss } {
  if (kind.value === "numbers") return { loss: "square" };
  return isKindChosen ? { loss: "softmax" } : {};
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
  target.selectedIndex = guessTarget(found);
  hasHeader.checked = found.some(({ name }) => name !== null);
  chooseTarget();
  settings.hidden = false;
}

async function take(given: FileData & { file: File }): Promise<void> {
  task.stop();
  // The box for the header keeps the focus while its own file is read again.
  settings.hidden = table?.file !== given.file;
  table = given;
  clearOutput();
  task.status.say(`Reading ${given.file.name}…`);
  try {
    const found = await withSession((session) => session.columns(given), { device: "cpu", onWarning });
    if (table !== given) return;
    showColumns(found);
    task.status.say(
      `${given.file.name} has ${count(found.length)} columns. Choose the one to predict, and untick any to leave out.`,
    );
  } catch (error) {
    if (table === given) task.status.fail(error);
  }
}

async function fitNetwork(session: Session, data: FileData, signal: AbortSignal): Promise<Fit> {
  chart.reset({ x: "epoch", y: "loss", series: ["training", "validation"] });
  const draw = ({ losses, validationLosses }: Pick<Fit, "losses" | "validationLosses">): void => {
    chart.draw([losses, validationLosses]);
  };
  const fit = await session.train(data, {
    ...chosenLoss(),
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
  const solution = await session.solve(data, { ...chosenLoss(), standardize: true, holdout: HOLDOUT, signal });
  chart.reset({ x: "check", y: "duality gap", series: ["gap"], logarithmic: true });
  chart.draw([solution.rounds.map(({ gap }) => (gap !== null && gap > 0 ? gap : null))]);
  return solution;
}

async function train(signal: AbortSignal): Promise<void> {
  const label = columns[target.selectedIndex];
  if (!table || !label) return;
  const { name } = table.file;
  const drop = columns.filter((column) => column !== label && !column.box.checked).map(reference);
  const data: FileData = { ...table, label: reference(label), drop };
  clearOutput();
  task.status.say("Training…");
  const fit = await withSession<Fit | Solution>(
    (session) => (modelKind.value === "linear" ? fitLinear : fitNetwork)(session, data, signal),
    { onWarning },
  ).catch((error: unknown) => {
    if (!signal.aborted) chart.clear();
    if (error instanceof GradwellError) error.message = explainFlags(error.message);
    throw error;
  });
  const certificate =
    "gap" in fit && fit.converged && fit.gap !== null ? ` A duality gap of ${number(fit.gap)} certifies it.` : "";
  task.status.say(
    `Trained on ${count(fit.rows)} rows to predict ${title(label)}, in ${duration(fit.seconds)}, and scored on ${count(fit.testRows)} others.${certificate}`,
  );
  showResult(fit, name);
}

export function startTable(): void {
  onFile(find("table-file", HTMLInputElement), (file) => void take({ file }));
  hasHeader.addEventListener("change", () => {
    if (table) void take({ file: table.file, header: hasHeader.checked });
  });
  kind.addEventListener("input", () => (isKindChosen = true));
  target.addEventListener("change", chooseTarget);
}
