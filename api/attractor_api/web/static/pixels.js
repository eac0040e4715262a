// A picture is a flat list of levels, from 0 for background to 255 for full ink, with null for unknown.
// A pixel in colour is a list of three levels.

import { $, el } from "./dom.js";

const UNKNOWN = [0x4a, 0x90, 0xd0]; // As in the figures.
const ABSENT = [0xd9, 0xd4, 0xc7, 255]; // The end of a last line that the values do not fill.

export const inverted = (level) => (Array.isArray(level) ? level.map(inverted) : 255 - level);
const channelsOf = (level, count) => (Array.isArray(level) ? level : Array(count).fill(level));

/** The service's rows hold one channel after another for each pixel. */
export const asPicture = (row, { size, channels }) =>
  channels > 1 ? Array.from({ length: size }, (_, at) => row.slice(channels * at, channels * (at + 1))) : row;

/** The reverse, in a model's own units. Whole numbers stay whole, or 8 of 16 would pass the threshold. */
export const asRow = (levels, { channels, whole, scale: [background, ink] }) =>
  levels
    .flatMap((level) => channelsOf(level, channels))
    .map((level) => (level === null ? null : background + ((ink - background) * level) / 255))
    .map((value) => (whole && value !== null ? Math.round(value) : value));

/** One canvas pixel for each value; the stylesheet enlarges them without blur. */
export function paint(canvas, levels, width) {
  Object.assign(canvas, { width, height: Math.ceil(levels.length / width) });
  const image = new ImageData(canvas.width, canvas.height);
  for (let index = 0; index < image.data.length; index += 4) image.data.set(ABSENT, index);
  const darkInk = $(".dark-ink");
  const shown = (level) => (darkInk ? inverted(level) : level);
  const colour = (level) => channelsOf(shown(level), 3);
  levels.forEach((level, index) => image.data.set(level === null ? UNKNOWN : colour(level), 4 * index));
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

export const thumbnail = (levels, width) => paint(el("canvas"), levels, width);
