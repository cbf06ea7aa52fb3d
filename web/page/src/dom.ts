// Small helpers for the document. Text only ever goes in as text nodes.

export function find<T extends HTMLElement>(id: string, type: new () => T): T {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`the page has no ${type.name} #${id}`);
  return found;
}

export function create<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]> = {},
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function fillTable(table: HTMLTableElement, head: (Node | string)[], rows: string[][]): void {
  table.replaceChildren(
    create("thead", {}, create("tr", {}, ...head.map((cell) => create("th", { scope: "col" }, cell)))),
    create("tbody", {}, ...rows.map((row) => create("tr", {}, ...row.map((cell) => create("td", {}, cell))))),
  );
}

export function context(
  canvas: HTMLCanvasElement,
  options?: CanvasRenderingContext2DSettings,
): CanvasRenderingContext2D {
  const found = canvas.getContext("2d", options);
  if (!found) throw new Error("this browser cannot draw on a canvas");
  return found;
}

/** Calls `take` with a file that is chosen in `input`, or dropped anywhere on its section. */
export function onFile(input: HTMLInputElement, take: (file: File) => void): void {
  const section = input.closest("section") ?? input;
  input.addEventListener("change", () => {
    const file = input.files?.[0];
    if (file) take(file);
  });
  // Without this, choosing a file again after mending it would go unnoticed.
  input.addEventListener("click", () => (input.value = ""));
  section.addEventListener("dragover", () => {
    section.classList.add("dragging");
  });
  section.addEventListener("dragleave", () => {
    section.classList.remove("dragging");
  });
  section.addEventListener("drop", ({ dataTransfer }) => {
    section.classList.remove("dragging");
    const file = dataTransfer?.files[0];
    input.value = "";
    if (file) take(file);
  });
}
