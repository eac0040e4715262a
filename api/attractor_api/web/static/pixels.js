// A picture is a flat list of levels, from 0 for background to 255 for full ink, with null for unknown.

import { $, el } from "./dom.js";

const UNKNOWN = [0x4a, 0x90, 0xd0]; // As in the figures.
const ABSENT = [0xd9, 0xd4, 0xc7, 255]; // The end of a last line that the values do not fill.

/** One canvas pixel for each value; the stylesheet enlarges them without blur. */
export function paint(canvas, levels, width) {
  Object.assign(canvas, { width, height: Math.ceil(levels.length / width) });
  const image = new ImageData(canvas.width, canvas.height);
  for (let index = 0; index < image.data.length; index += 4) image.data.set(ABSENT, index);
  const darkInk = $(".dark-ink");
  const grey = (level) => Array(3).fill(darkInk ? 255 - level : level);
  levels.forEach((level, index) => image.data.set(level === null ? UNKNOWN : grey(level), 4 * index));
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

export const thumbnail = (levels, width) => paint(el("canvas"), levels, width);
