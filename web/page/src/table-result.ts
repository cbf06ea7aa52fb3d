// A fitted table's metrics, and its model to download.

import type { Fit } from "gradwell";

import { create, fillTable, find } from "./dom";
import { count, number, percent } from "./format";

const MAX_SHOWN_CLASSES = 50;
const METRICS = [
  ["accuracy", "Accuracy", percent],
  ["auc", "AUC", number],
  ["logLoss", "Log loss", number],
  ["r2", "R²", number],
  ["rmse", "RMSE", number],
] as const;

const result = find("table-result", HTMLElement);
const download = find("table-download", HTMLAnchorElement);

export function hideResult(): void {
  result.hidden = true;
  URL.revokeObjectURL(download.href);
}

export function showResult({ metrics, model }: Pick<Fit, "metrics" | "model">, fileName: string): void {
  const entries = METRICS.flatMap(([field, name, format]) => {
    const value = metrics?.[field] ?? null;
    return value === null ? [] : [create("div", {}, create("dt", {}, name), create("dd", {}, format(value)))];
  });
  find("table-metrics", HTMLElement).replaceChildren(...entries);

  const classes = (metrics?.classes ?? []).toSorted((a, b) => b.rows - a.rows).slice(0, MAX_SHOWN_CLASSES);
  const table = find("table-classes", HTMLTableElement);
  const share = (fraction: number | null): string => (fraction === null ? "–" : percent(fraction));
  const rows = classes.map(({ label, rows, precision, recall }) => [
    label,
    count(rows),
    share(precision),
    share(recall),
  ]);
  fillTable(table, ["Class", "Rows", "Precision", "Recall"], rows);
  table.parentElement?.toggleAttribute("hidden", classes.length === 0);

  download.href = URL.createObjectURL(new Blob([model.bytes], { type: "application/octet-stream" }));
  download.download = `${fileName.replace(/\..*/, "") || "model"}.safetensors`;
  result.hidden = false;
}
