export function percent(fraction: number): string {
  return `${(100 * fraction).toFixed(1)}%`;
}

export function number(value: number): string {
  return String(Number(value.toPrecision(4)));
}

export function duration(seconds: number): string {
  const [scale, unit] = seconds >= 1 ? [1, "s"] : seconds >= 1e-3 ? [1e3, "ms"] : [1e6, "µs"];
  return `${String(Number((seconds * scale).toPrecision(3)))} ${unit}`;
}

export function count(value: number): string {
  return value.toLocaleString("en");
}

export function sentence(text: string): string {
  return /[.!?]$/.test(text) ? text : `${text}.`;
}
