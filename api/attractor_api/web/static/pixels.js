// A picture is a flat list of levels, from 0 for background to 255 for full ink, with null for unknown.

import { el } from "./dom.js";

const UNKNOWN = [0x4a, 0x90, 0xd0]; // As in the figures.

/** One canvas pixel for each value; the stylesheet enlarges them without blur. */
export function paint(canvas, levels, width) {
  Object.assign(canvas, { width, height: Math.ceil(levels.length / width) });
  const image = new ImageData(canvas.width, canvas.height);
  image.data.fill(255); // A last line that the values do not fill stays white.
  levels.forEach((level, index) => image.data.set(level === null ? UNKNOWN : [level, level, level], 4 * index));
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

export const thumbnail = (levels, width) => paint(el("canvas"), levels, width);
