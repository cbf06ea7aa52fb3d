// Curves that grow while a job runs.

import uPlot from "uplot";
import "uplot/dist/uPlot.min.css";

import { number } from "./format";

/** Okabe and Ito's, which those with colour blindness can tell apart. */
const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"];
const HEIGHT = 260;
const AXIS = { stroke: "#80868f", grid: { stroke: "#80868f30", width: 1 }, ticks: { show: false } };

export interface ChartSettings {
  x: string;
  y: string;
  series: string[];
  logarithmic?: boolean;
}

export class Chart {
  readonly #host: HTMLElement;
  #plot: uPlot | undefined;

  constructor(host: HTMLElement) {
    this.#host = host;
    new ResizeObserver(() => this.#plot?.setSize({ width: host.clientWidth, height: HEIGHT })).observe(host);
  }

  clear(): void {
    this.#plot?.destroy();
    this.#plot = undefined;
  }

  reset({ x, y, series, logarithmic = false }: ChartSettings): void {
    this.clear();
    const value = (_: uPlot, shown: number | null): string => (shown === null ? "" : number(shown));
    const values = (plot: uPlot, ticks: (number | null)[]): string[] => ticks.map((tick) => value(plot, tick));
    const options: uPlot.Options = {
      width: this.#host.clientWidth,
      height: HEIGHT,
      // eslint-disable-next-line @typescript-eslint/no-unsafe-enum-assignment -- uPlot's enum exists only in its types.
      scales: { x: { time: false }, y: { distr: logarithmic ? 3 : 1 } },
      axes: [
        { ...AXIS, label: x },
        { ...AXIS, label: y, values, size: 64 },
      ],
      series: [
        { label: x },
        ...series.map((label, index) => ({ label, value, width: 2, stroke: COLOURS[index % COLOURS.length] ?? "" })),
      ],
    };
    this.#plot = new uPlot(options, [[], ...series.map(() => [])], this.#host);
    Object.assign(this.#plot.over, { role: "img", ariaLabel: `${y} by ${x}` });
  }

  /** Each curve has a value for x = 1, 2 and so on. */
  draw(curves: (number | null)[][]): void {
    const xs = Array.from({ length: Math.max(...curves.map((curve) => curve.length)) }, (_, index) => index + 1);
    this.#plot?.setData([xs, ...curves.map((curve) => xs.map((_, index) => curve[index] ?? null))]);
  }
}
