// One memory's answer to the cue: its state, energy and overlaps at any step.

import { borrow, read } from "./api.js";
import { el, prose, svg } from "./dom.js";
import { asPicture, channelsOf, paint, thumbnail } from "./pixels.js";

const MOST_OVERLAPS = 10;
const REFRAMED = "The drawing was framed like the stored pictures, as step 0 shows. ";
const CHART = { left: 62, right: 290, top: 8, bottom: 72 };

const figure = (value) =>
  (value + 0).toLocaleString("en", {
    maximumSignificantDigits: 4,
    notation: Math.abs(value) < 1e5 ? "standard" : "scientific",
  });

export class Pane {
  way = null; // What path.json says of the last cue.

  constructor(model) {
    this.model = model;
    this.canvas = el("canvas", { role: "img", "aria-label": "The memory's state" });
    this.outcome = el("p", { class: "outcome", role: "status" });
    this.details = el("div", { class: "field" });
    const title = el("h2", { title: model.title }, model.title);
    this.element = el(
      "section",
      { class: "card pane" },
      title,
      el("div", { class: "screen" }, this.canvas),
      this.outcome,
      this.details,
    );
    paint(this.canvas, Array(model.size).fill(0), model.width);
  }

  get lastStep() {
    return this.way ? this.way.path.length - 1 : 0;
  }

  async recall(levels, clamp) {
    const [background, ink] = this.model.scale;
    const row = levels
      .flatMap((level) => channelsOf(level, this.model.channels))
      .map((level) => (level === null ? null : background + ((ink - background) * level) / 255));
    const spec = {
      kind: "apply",
      model: this.model.id,
      action: "recall",
      rows: [row],
      watch: 1,
      clamp,
      read: { transpose: false },
    };
    const fetched = async ({ id, result }) => [await read("GET", `/v1/jobs/${id}/files/path.json`), result];
    this.element.setAttribute("aria-busy", true);
    try {
      const [way, result] = await borrow(spec, fetched, (job) => this.tell(job.waiting || "Recalling…"));
      const { columns, rows } = result.tables.matches;
      const found = Object.fromEntries(columns.map((name, index) => [name, rows[0][index]]));
      const end = Math.max(found.steps, 1) + 1; // A further step would only show that nothing moves.
      const [path, pictures] = [way.path.slice(0, end), way.pictures].map((rows) =>
        rows.map((each) => asPicture(each, this.model)),
      );
      const isReframed = "framing" in result.tables;
      if (!isReframed) path[0] = levels; // With its unknown pixels.
      this.way = { ...way, path, pictures, energy: way.energy?.slice(0, end) };
      this.tell((isReframed ? REFRAMED : "") + verdict(found));
    } catch (error) {
      this.way = null;
      this.tell(error.message, true);
      paint(this.canvas, levels, this.model.width);
      this.details.replaceChildren();
    }
    this.element.removeAttribute("aria-busy");
  }

  tell(message, isError = false) {
    this.outcome.replaceChildren(...prose(message));
    this.outcome.classList.toggle("error", isError);
  }

  /** A memory that has settled stays at its last step while the other goes on. */
  show(wanted) {
    if (!this.way) return;
    const [{ path, energy, memories }, step] = [this.way, Math.min(wanted, this.lastStep)];
    paint(this.canvas, path[step], this.model.width);
    this.details.replaceChildren(
      el("h3", {}, energy ? `Energy: ${figure(energy[step])}` : "This model has no energy."),
      ...(energy ? [energyChart(energy, step)] : []),
      ...(memories?.length
        ? [el("h3", {}, "Overlap with each memory, from −1 to 1"), this.overlaps(step)]
        : []),
    );
  }

  /** The memories that lead at the start or the end, in one order throughout, so that a drift shows. */
  overlaps(step) {
    const { overlap, memories, pictures } = this.way;
    const ranked = (values) => [...values.keys()].sort((a, b) => values[b] - values[a]);
    const shown = new Set([ranked(overlap[0])[0], ...ranked(overlap.at(-1))].slice(0, MOST_OVERLAPS + 1));
    const [now, leader] = [overlap[step], ranked(overlap[step])[0]];
    const row = (memory) =>
      el(
        "li",
        { class: memory === leader && "leads" },
        pictures ? thumbnail(pictures[memory], this.model.width) : el("span"),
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

function verdict({ match, verdict: kind, reached, steps }) {
  const after = `after ${steps} step${steps === 1 ? "" : "s"}`;
  if (match === undefined) return `Recall ends ${after}.`;
  if (match === "no match") return `The cue matches nothing stored. Recall ends ${after}.`;
  const likeness = kind === "similar" ? "is similar to" : "matches";
  return `The cue ${likeness} ${match}, ${reached ? "and recall reaches it" : "but recall ends elsewhere,"} ${after}.`;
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
