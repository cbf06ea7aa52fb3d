// Images as rows for a network, and its scores as images.

import type { DenseMatrix } from "gradwell";

import { context, create } from "./dom";

/** A larger file is hardly a photograph, and decoding it could end the page. */
const MAX_FILE_BYTES = 2 ** 27;

export type Picture = ImageBitmap | HTMLCanvasElement;

export interface Pixels {
  width: number;
  height: number;
  places: DenseMatrix;
  /** From 0 to 1. */
  colours: DenseMatrix;
}

export async function decode(file: File): Promise<Picture> {
  if (file.size > MAX_FILE_BYTES) throw new Error(`${file.name} is larger than the limit of 128 MiB`);
  return createImageBitmap(file).catch(() => {
    throw new Error(`${file.name} is not an image that this browser can read, such as a PNG or JPEG file`);
  });
}

/** The picture on white, with no side longer than `maxSide`. */
export function sample(picture: Picture, maxSide: number): Pixels {
  const scale = Math.min(1, maxSide / Math.max(picture.width, picture.height));
  const width = Math.max(1, Math.round(picture.width * scale));
  const height = Math.max(1, Math.round(picture.height * scale));
  const paper = context(create("canvas", { width, height }), { willReadFrequently: true });
  Object.assign(paper, { fillStyle: "white", imageSmoothingQuality: "high" }).fillRect(0, 0, width, height);
  paper.drawImage(picture, 0, 0, width, height);
  const { data } = paper.getImageData(0, 0, width, height);
  const colours = Float32Array.from(
    data.filter((_, index) => index % 4 < 3),
    (level) => level / 255,
  );
  const places = Float32Array.from({ length: 2 * width * height }, (_, index) =>
    index % 2 === 0 ? (index >> 1) % width : Math.floor((index >> 1) / width),
  );
  return { width, height, places: { values: places, columns: 2 }, colours: { values: colours, columns: 3 } };
}

export function paint(
  canvas: HTMLCanvasElement,
  { width, height }: Pick<Pixels, "width" | "height">,
  colours: ArrayLike<number>,
): void {
  const image = new ImageData(width, height);
  for (let index = 0; index < image.data.length; index++) {
    image.data[index] = index % 4 === 3 ? 255 : 255 * (colours[3 * (index >> 2) + (index % 4)] ?? 0);
  }
  context(Object.assign(canvas, { width, height })).putImageData(image, 0, 0);
}

/** A part of the Julia set of z² − 0.8 + 0.156i, coloured by how soon a point escapes. */
export function juliaSet(side: number): Picture {
  const colours = Array.from({ length: side * side }, (_, pixel) => {
    let re = (pixel % side) / side - 0.75;
    let im = Math.floor(pixel / side) / side - 0.35;
    let steps = 0;
    for (; steps < 120 && re * re + im * im < 4; steps++) [re, im] = [re * re - im * im - 0.8, 2 * re * im + 0.156];
    return [0, 0.7, 1.4].map((phase) => 0.5 + 0.45 * Math.cos(0.45 * Math.sqrt(steps) + 2.6 + phase));
  });
  const canvas = create("canvas");
  paint(canvas, { width: side, height: side }, colours.flat());
  return canvas;
}
