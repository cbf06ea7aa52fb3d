// First guesses at a table's target, and the reader's advice in the page's terms.

import type { ColumnPreview } from "gradwell";

/** A column of numbers with more different values is first taken for a quantity. */
const MAX_GUESSED_CLASSES = 10;
const ADVICE: [RegExp, string][] = [
  [/--loss square/, '--loss square is "as numbers"'],
  [/--loss softmax/, '--loss softmax is choosing "as numbers" and then "as classes" again'],
  [/--label/, '--label is "Predict"'],
  [/--drop/, "--drop is unticking the column"],
  [/--(no-)?header/, "the header is set by the box above the table"],
  [/--categorical/, "there is no --categorical: mend that cell"],
];

function isConstantOrKey({ cells, numeric }: ColumnPreview): boolean {
  const distinct = new Set(cells).size;
  const counts = cells.every((cell, row) => Number(cell) === Number(cells[0]) + row);
  return distinct < 2 || (distinct === cells.length && distinct > 2 && (!numeric || counts));
}

/** The last column that neither is constant nor names each row. */
export function guessTarget(columns: ColumnPreview[]): number {
  const found = columns.findLastIndex((column) => !isConstantOrKey(column) || isMostlyQuantity(column));
  return found < 0 ? columns.length - 1 : found;
}

/** A stray word among the numbers is then reported by its line, and not made a class. */
export function isQuantity({ cells }: ColumnPreview): boolean {
  const filled = cells.filter((cell) => cell !== "");
  const numbers = filled.filter((cell) => /^[-+]?[\d.,]+(e[-+]?\d+)?$/i.test(cell));
  return 2 * numbers.length > filled.length && new Set(numbers).size > MAX_GUESSED_CLASSES;
}

function isMostlyQuantity(column: ColumnPreview): boolean {
  return !column.numeric && isQuantity(column);
}

/** The library's messages suggest the command's flags. */
export function explainFlags(message: string): string {
  const explained = ADVICE.filter(([flag]) => flag.test(message)).map(([, text]) => text);
  return explained.length === 0 ? message : `${message} (on this page, ${explained.join("; ")})`;
}
