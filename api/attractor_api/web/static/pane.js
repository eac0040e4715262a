// One memory's answer to the cue: where it ended, and its state, energy and overlaps at any step.

import { address, read } from "./api.js";
import { el, prose, svg } from "./dom.js";
import { describe } from "./ending.js";
import { asPicture, inverted, paint, thumbnail } from "./pixels.js";

const MOST_OVERLAPS = 12;
const REFRAMED = "The drawing was framed like the stored pictures, as step 0 shows. ";
const CHART = { left: 62, right: 290, top: 8, bottom: 72 };

const figure = (value) =>
  (value + 0).toLocaleString("en", {
    maximumSignificantDigits: 4,
    notation: Math.abs(value) < 1e5 ? "standard" : "scientific",
  });

/** How to draw the answers in path.json. A pair's target may differ from its key in shape and in polarity. */
function layout({ shape, scale, path }, model) {
  const channels = shape?.[2] ?? 1;
  const size = path[0].length / channels;
  const isDark = (range) => range?.[1] < range?.[0];
  const toned = isDark(scale) === isDark(model.scale) ? (levels) => levels : inverted;
  return {
    width: shape?.[1] ?? Math.ceil(Math.sqrt(size)),
    picture: (row) => toned(asPicture(row, { size, channels })),
  };
}

export class Pane {
  way = null; // What path.json says of the last cue.
  stored = []; // The patterns that it listed, each with its row, name, label and picture.

  /** `about` is what /playground/ID/about says. `answer` stands beside the cue, and `element` below. */
  constructor(model, about) {
    Object.assign(this, { model, about });
    this.canvas = el("canvas", { role: "img", "aria-label": `The state of ${model.title}` });
    this.caption = el("p", { class: "caption" });
    this.outcome = el("p", { class: "outcome", role: "status" });
    this.details = el("div", { class: "field" });
    const screen = el("div", { class: "screen" }, this.canvas);
    this.answer = el(
      "section",
      { class: "answer" },
      el("h2", { title: model.title }, model.title),
      screen,
      this.caption,
    );
    const title = el("h2", {}, el("a", { href: address(`/models/${model.id}`) }, model.title));
    this.element = el(
      "section",
      { class: "card pane" },
      title,
      el("small", {}, model.about),
      this.outcome,
      this.details,
    );
    paint(this.canvas, Array(model.size).fill(0), model.width);
  }

  get lastStep() {
    return this.way ? this.way.path.length - 1 : 0;
  }

  /** `cue` has the sketch's `levels`, the `rows` and `read` of an apply job, and `clamp`. */
  async recall({ levels, ...cue }) {
    for (const each of [this.answer, this.element]) each.setAttribute("aria-busy", true);
    try {
      const way = await read("POST", "/playground/recall", { json: { model: this.model.id, ...cue } });
      const { outcome, steps } = way.ending;
      const { association, size } = this.model;
      // After the last change, a further step would only show that nothing moves.
      const end = outcome === "cycle" || association !== "auto" ? undefined : Math.max(steps, 1) + 1;
      const { width, picture } = layout(way, this.model);
      const [path, pictures] = [way.path.slice(0, end).map(picture), way.pictures.map(picture)];
      // The cue itself shows its unknown pixels.
      if (association !== "pairs" && !way.reframed && levels.length === size) path[0] = levels;
      this.way = { ...way, width, path, pictures, energy: way.energy?.slice(0, end) };
      this.stored = way.stored.map((each) => ({ ...each, picture: asPicture(each.picture, this.model) }));
      const [caption, sentence] = describe(way.ending);
      this.tell(caption, [(way.reframed ? REFRAMED : "") + sentence, " ", ...this.reasons(outcome)]);
    } catch (error) {
      this.way = null;
      this.tell("no answer", prose(error.message));
      paint(this.canvas, Array(this.model.size).fill(0), this.model.width);
      this.details.replaceChildren();
    }
    for (const each of [this.answer, this.element]) each.removeAttribute("aria-busy");
  }

  reasons(outcome) {
    if (outcome === "settled") return [];
    const { association } = this.model;
    const why = el("a", { href: `#why-${association === "auto" ? outcome : association}` }, "Why?");
    if (outcome === "stored" || !this.about.diagnosis) return [why];
    return [
      why,
      " ",
      el("a", { href: address(`/jobs/${this.about.diagnosis}#diagnosis`) }, "This memory's diagnosis"),
    ];
  }

  tell(caption, parts) {
    this.caption.textContent = caption;
    this.outcome.replaceChildren(...parts);
    this.outcome.classList.toggle("error", !this.way);
  }

  /** A memory that has settled stays at its last step while the other goes on. */
  show(wanted) {
    if (!this.way) return;
    const [{ path, width, energy, memories }, step] = [this.way, Math.min(wanted, this.lastStep)];
    paint(this.canvas, path[step], width);
    this.details.replaceChildren(
      ...(energy ? [el("h3", {}, `Energy: ${figure(energy[step])}`), energyChart(energy, step)] : []),
      ...(memories?.length
        ? [el("h3", {}, "Overlaps, from −1 to 1"), this.overlaps(step)]
        : []),
    );
  }

  /** The memories that lead at some step, in one order throughout, so that a drift shows. */
  overlaps(step) {
    const { overlap, memories, pictures, width } = this.way;
    const ranked = (values) => [...values.keys()].sort((a, b) => values[b] - values[a]);
    const shown = new Set([...overlap.map((values) => ranked(values)[0]), ...ranked(overlap.at(-1))]);
    const [now, leader] = [overlap[step], ranked(overlap[step])[0]];
    const row = (memory) =>
      el(
        "li",
        { class: memory === leader && "leads" },
        thumbnail(pictures[memory], width),
        el("span", { title: memories[memory] }, memories[memory]),
        svg(
          "svg",
          { viewBox: "-1 0 2 1", preserveAspectRatio: "none", "aria-hidden": "true" },
          svg("rect", { x: Math.min(now[memory], 0), width: Math.abs(now[memory]), height: 1 }),
          svg("line", { y2: 1, "vector-effect": "non-scaling-stroke" }),
        ),
        el("span", {}, now[memory].toFixed(2)),
      );
    return el(
      "ul",
      { class: "overlaps" },
      [...shown]
        .slice(0, MOST_OVERLAPS)
        .sort((a, b) => a - b)
        .map(row),
    );
  }
}

function energyChart(energy, step) {
  const { left, right, top, bottom } = CHART;
  const [low, high, last] = [Math.min(...energy), Math.max(...energy), energy.length - 1];
  const x = (at) => left + 6 + ((right - left - 6) * at) / (last || 1);
  const y = (value) =>
    high > low ? top + ((bottom - top - 6) * (high - value)) / (high - low) : (top + bottom) / 2;
  const text = (words, x, y, anchor) =>
    svg("text", { x, y, "text-anchor": anchor, "dominant-baseline": "middle" }, words);
  const label = `Energy by step, from ${figure(energy[0])} to ${figure(energy[last])}`;
  return svg(
    "svg",
    { class: "chart", viewBox: "0 0 300 92", role: "img", "aria-label": label },
    svg("path", { class: "axis", d: `M${left} ${top - 4}V${bottom}H${right + 4}` }),
    [...new Set([low, high])].map((value) => text(figure(value), left - 5, y(value), "end")),
    [...new Set([0, last])].map((at) => text(String(at), x(at), bottom + 11, "middle")),
    text("step", (left + right) / 2, bottom + 11, "middle"),
    svg("polyline", { class: "curve", points: energy.map((value, at) => `${x(at)},${y(value)}`).join(" ") }),
    svg("circle", { cx: x(step), cy: y(energy[step]), r: 5 }),
  );
}
