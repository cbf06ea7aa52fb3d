// A pad to draw a digit on, by pointer or keyboard, and its reduction to the data set's 8 × 8 counts.

import { context, create } from "./dom";

/** From 0 to 1 across the pad. */
interface Point {
  x: number;
  y: number;
}

/** The data set's digits fill a bitmap of this side, whose blocks of 4 × 4 were then counted. */
const BITMAP_SIDE = 32;
/** In the bitmap's pixels: about the width of their strokes, and the most that a digit is wide. */
const STROKE_WIDTH = 5.5;
const MAX_DIGIT_WIDTH = 22;
const KEY_STEP = 0.05;
const ARROWS: Record<string, Point | undefined> = {
  ArrowLeft: { x: -1, y: 0 },
  ArrowRight: { x: 1, y: 0 },
  ArrowUp: { x: 0, y: -1 },
  ArrowDown: { x: 0, y: 1 },
};

export class Pad {
  readonly #canvas: HTMLCanvasElement;
  readonly #onChange: () => void;
  #strokes: Point[][] = [];
  #pen: Point = { x: 0.5, y: 0.2 };
  #isDown = false;

  constructor(canvas: HTMLCanvasElement, onChange: () => void) {
    this.#canvas = canvas;
    this.#onChange = onChange;
    const follow = (event: PointerEvent): void => {
      this.#move({ x: event.offsetX / canvas.clientWidth, y: event.offsetY / canvas.clientHeight });
    };
    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.#setDown(true);
      follow(event);
    });
    canvas.addEventListener("pointermove", (event) => {
      if (canvas.hasPointerCapture(event.pointerId)) follow(event);
    });
    for (const type of ["lostpointercapture", "focus", "blur"]) {
      canvas.addEventListener(type, () => {
        // A press also gives the focus, and must go on drawing.
        if (type !== "focus") this.#setDown(false);
        this.#draw();
      });
    }
    canvas.addEventListener("keydown", (event) => {
      if (this.#press(event.key)) event.preventDefault();
    });
  }

  clear(): void {
    this.#strokes = [];
    this.#isDown = false;
    this.#draw();
    this.#onChange();
  }

  /** The drawing as the data set would have it, or `null` if there is none. */
  counts(): Float32Array | null {
    const points = this.#strokes.flat();
    if (points.length === 0) return null;
    const fit = (axis: keyof Point): { centre: number; size: number } => {
      const low = points.reduce((least, point) => Math.min(least, point[axis]), 1);
      const high = points.reduce((most, point) => Math.max(most, point[axis]), 0);
      return { centre: (low + high) / 2, size: Math.max(high - low, 1e-3) };
    };
    const [across, down] = [fit("x"), fit("y")];
    const yScale = (BITMAP_SIDE - STROKE_WIDTH) / down.size;
    const xScale = Math.min(yScale, (MAX_DIGIT_WIDTH - STROKE_WIDTH) / across.size);
    const bitmap = context(create("canvas", { width: BITMAP_SIDE, height: BITMAP_SIDE }), { willReadFrequently: true });
    this.#trace(bitmap, STROKE_WIDTH, ({ x, y }) => [
      BITMAP_SIDE / 2 + (x - across.centre) * xScale,
      BITMAP_SIDE / 2 + (y - down.centre) * yScale,
    ]);
    const { data } = bitmap.getImageData(0, 0, BITMAP_SIDE, BITMAP_SIDE);
    return Float32Array.from({ length: 64 }, (_, block) => {
      let ink = 0;
      for (let pixel = 0; pixel < 16; pixel++) {
        const [row, column] = [4 * (block >> 3) + (pixel >> 2), 4 * (block & 7) + (pixel & 3)];
        ink += (data[4 * (row * BITMAP_SIDE + column) + 3] ?? 0) / 255;
      }
      return ink;
    });
  }

  /** Returns whether the key means something here. */
  #press(key: string): boolean {
    const arrow = ARROWS[key];
    if (arrow) {
      this.#move({ x: this.#pen.x + KEY_STEP * arrow.x, y: this.#pen.y + KEY_STEP * arrow.y });
    } else if (key === " " || key === "Enter") {
      this.#setDown(!this.#isDown);
      this.#move(this.#pen);
    } else if (key === "Delete" || key === "Backspace") {
      this.clear();
    } else {
      return false;
    }
    return true;
  }

  #setDown(isDown: boolean): void {
    this.#isDown = isDown;
    if (isDown) this.#strokes.push([]);
  }

  #move({ x, y }: Point): void {
    const clamp = (value: number): number => Math.min(Math.max(value, 0), 1);
    this.#pen = { x: clamp(x), y: clamp(y) };
    if (this.#isDown) {
      this.#strokes.at(-1)?.push(this.#pen);
      this.#onChange();
    }
    this.#draw();
  }

  #draw(): void {
    const paper = context(this.#canvas);
    const side = this.#canvas.width;
    paper.reset();
    this.#trace(paper, side / 14, ({ x, y }) => [x * side, y * side]);
    if (this.#canvas.matches(":focus-visible")) {
      paper.beginPath();
      paper.arc(this.#pen.x * side, this.#pen.y * side, side / 24, 0, 2 * Math.PI);
      Object.assign(paper, { lineWidth: 6, strokeStyle: this.#isDown ? "#d55e00" : "#0072b2" }).stroke();
    }
  }

  #trace(paper: CanvasRenderingContext2D, lineWidth: number, place: (point: Point) => [number, number]): void {
    Object.assign(paper, { lineWidth, lineCap: "round", lineJoin: "round" });
    for (const stroke of this.#strokes) {
      paper.beginPath();
      // The first point comes twice, so that a single one makes a dot.
      for (const point of [...stroke.slice(0, 1), ...stroke]) paper.lineTo(...place(point));
      paper.stroke();
    }
  }
}
