import { discard, read, request, run } from "./api.js";
import { $, el, kept, say, setup } from "./dom.js";
import { patternName } from "./ending.js";
import { Pane } from "./pane.js";
import { asPicture, asRow, inverted, thumbnail } from "./pixels.js";
import { Player } from "./player.js";
import { Sketch } from "./sketch.js";

const FLIPPED = 0.05;
const MORE = 5;
const FINE_WIDTH = 32; // A small digit cannot be drawn on 8 x 8 pixels.
const CHANGED = " (playground)"; // Changes are saved under a name of their own, so a memory in use stays as it is.

let { models, chosen } = setup();
let [panes, busy, stale] = [[], false, false];
const sketch = new Sketch($("#cue"), $(".pointer"), recall, fitBrush);
const player = new Player((step) => panes.forEach((pane) => pane.show(step)));
const byId = (id) => models.find((model) => model.id === id);
const shapeOf = ({ size, width, channels }) => `${size} ${width} ${channels}`;
const shades = (pane) => new Set(pane.stored.flatMap(({ picture }) => picture.flat())).size;
const maskBottom = (level, index) => (index >= Math.ceil(sketch.height / 2) * sketch.width ? null : level);

/** The sketch as an apply job takes it. */
function rowsFor(model) {
  const shape = `${sketch.height}x${sketch.width}${model.channels > 1 ? "x3" : ""}`;
  return {
    rows: [asRow(sketch.levels, model)],
    read: {
      transpose: false,
      ...(!$("#frame").checked && { frame: false }),
      ...(sketch.width !== model.width && { shape, scale: model.scale }),
    },
  };
}

/** One cue is on its way at a time. Of those drawn meanwhile, only the last is sent. */
async function recall() {
  stale = true;
  if (busy) return;
  for (busy = true; stale;) {
    stale = false;
    const levels = [...sketch.levels];
    kept.set("cue", { levels, width: sketch.width, shape: shapeOf(panes[0].model) });
    // With a clamp, the service would take an erased patch for a masked one.
    const clamp = $("#clamp").checked && levels.includes(null);
    await Promise.all(panes.map((pane) => pane.recall({ levels, clamp, ...rowsFor(pane.model) })));
  }
  busy = false;
  player.start(Math.max(...panes.map((pane) => pane.lastStep)));
}

function fitBrush() {
  sketch.brush = Math.max(1, Math.round(sketch.width / 12));
  Object.assign($("#brush"), { max: Math.max(3, sketch.width >> 2), value: sketch.brush });
}

/** A memory of colour pictures is drawn on in the chosen colour, and any other in full ink. */
function dipPen() {
  const colour = [1, 3, 5].map((at) => parseInt($("#pen").value.slice(at, at + 2), 16));
  sketch.ink = $("#pen").parentElement.hidden ? 255 : $(".dark-ink") ? inverted(colour) : colour;
}

function showMenus(model, beside, others) {
  const option = (each, selected) => el("option", { value: each.id, selected }, each.title);
  $("#model").replaceChildren(...models.map((each) => option(each, each === model)));
  $("#beside").replaceChildren(
    el("option", { value: "" }, "no other"),
    ...others.map((each) => option(each, each === beside)),
  );
  const query = new URLSearchParams({ model: model.id, ...(beside && { beside: beside.id }) });
  history.replaceState(null, "", `?${query}`);
}

/** A pane that knows its stored patterns, which any recall lists. */
async function paneOf(model) {
  const about = await read("GET", `/playground/${model.id}/about`).catch(() => ({ pictures: [] }));
  const [pane, levels] = [new Pane(model, about), Array(model.size).fill(0)];
  await pane.recall({ levels, rows: [asRow(levels, model)], clamp: false, read: { frame: false } });
  return pane;
}

/** Of two memories of the same pictures, the one that kept their greys gives the pictures to start from. */
function showPatterns() {
  const [{ model, about, stored }, other] = panes;
  const isGreyer = other && other.about.data?.name === about.data?.name && shades(other) > shades(panes[0]);
  const grey = new Map((isGreyer ? other.stored : []).map(({ row, picture }) => [row, picture]));
  const pictures = stored.length
    ? stored.map(({ row, picture }) => [row, grey.get(row) ?? picture])
    : about.pictures.map((row, index) => [index, asPicture(row, model)]);
  const start = ([row, levels]) =>
    el(
      "button",
      { type: "button", "aria-label": `Picture ${row}`, onclick: () => sketch.replace(levels, model.width) },
      thumbnail(levels, model.width),
    );
  $("#examples").replaceChildren(...pictures.map(start));
  const isCut = stored.length && stored.length < model.rows;
  $("#examples-heading").textContent =
    `Start from${isCut ? ` (${stored.length} of ${model.rows} stored)` : ""}`;
  $("#examples-heading").hidden = !pictures.length;
  $("#pattern").replaceChildren(
    ...stored.toReversed().map((each) => el("option", { value: each.row }, patternName(each))),
  );
  $("#change").hidden = panes.some((pane) => !pane.stored.length);
  $("#add").hidden = panes.some((pane) => pane.model.association === "pairs"); // A key needs a target.
  $("#more").hidden = $("#add").hidden || !(about.data?.rows > model.rows);
  return pictures[0]?.[1];
}

/** The cue is kept for as long as it fits the chosen memory. */
async function choose(model, beside) {
  const others = models.filter((other) => other !== model && shapeOf(other) === shapeOf(model));
  beside = others.includes(beside) ? beside : undefined;
  showMenus(model, beside, others);
  const [asked, fresh] = [location.search, await Promise.all([model, beside].filter(Boolean).map(paneOf))];
  if (location.search !== asked) return;

  const [background, ink] = model.scale;
  $("#playground").classList.toggle("dark-ink", ink < background);
  $("#playground").hidden = false; // Only now can it take a stroke.
  $("#loading").hidden = true;
  $("#pen").parentElement.hidden = model.channels === 1;
  $("#frame").parentElement.hidden = !model.frames;
  $("#fine").hidden = !model.frames || 2 * model.width > FINE_WIDTH;
  dipPen();
  panes.forEach((pane) => [pane.answer, pane.element].forEach((each) => each.remove()));
  panes = fresh;
  $(".screens").append(...panes.map((pane) => pane.answer));
  $(".stage").append(...panes.map((pane) => pane.element));
  const [first, last] = [showPatterns(), kept.get("cue")];
  if (last?.shape === shapeOf(model)) {
    sketch.reset(last.levels, last.width);
  } else {
    sketch.reset(first ?? Array(model.size).fill(0), model.width);
    sketch.reset(sketch.levels.map(maskBottom), model.width);
  }
  await recall();
}

/** Makes a new version of each memory that is shown, and goes on with those. `fields` are an apply job's. */
async function change(fields) {
  const buttons = [...$("#change").querySelectorAll("button")];
  buttons.forEach((button) => (button.ariaDisabled = true));
  const version = ({ model }, index) => {
    const isTwin = index && model.name === panes[0].model.name;
    const name = model.name.replace(CHANGED, "").slice(0, 150) + (isTwin ? " 2" : "") + CHANGED;
    return run({ kind: "apply", model: model.id, name, ...fields(model) });
  };
  try {
    const jobs = await Promise.all(panes.map(version));
    await Promise.all(jobs.map(discard)); // Their models stay.
    const results = jobs.map(({ result }) => result);
    const [model, beside = ""] = results.map((result) => result.model);
    const page = await request("GET", `/playground?${new URLSearchParams({ model, beside })}`);
    ({ models } = setup(new DOMParser().parseFromString(await page.text(), "text/html")));
    await choose(byId(model), byId(beside));
    say($("#changed"), [results[0].summary, ...results.flatMap((result) => result.warnings)].join(" "));
  } catch (error) {
    say($("#changed"), error.message);
  }
  buttons.forEach((button) => (button.ariaDisabled = null));
}

/** Exactly 5% of the known pixels, and at least one. */
function flip() {
  const known = [...sketch.levels.keys()].filter((index) => sketch.levels[index] !== null);
  const shuffled = known.map((index) => [Math.random(), index]).sort(([a], [b]) => a - b);
  const flipped = new Set(
    shuffled.slice(0, Math.max(1, Math.round(FLIPPED * known.length))).map(([, at]) => at),
  );
  sketch.edit((level, index) => (flipped.has(index) ? inverted(level) : level));
}

function fineSheet() {
  const { size, width } = panes[0].model;
  const zoom = Math.floor(FINE_WIDTH / width);
  sketch.replace(Array(size * zoom * zoom).fill(0), width * zoom);
}

function storeMore() {
  const [{ name }, seed] = [panes[0].about.data, Math.floor(Math.random() * 2 ** 31)];
  const rows = Math.min(MORE, panes[0].about.data.rows);
  return change(() => ({ action: "add", data: { name, rows, sample: true }, seed }));
}

function storeCue() {
  if (!sketch.levels.includes(null)) return change((model) => ({ action: "add", ...rowsFor(model) }));
  say($("#changed"), "A pattern cannot have unknown pixels. Draw over the blue ones, or erase them.");
}

for (const button of document.querySelectorAll("[data-tool]")) {
  button.addEventListener("click", () => {
    $("[data-tool][aria-pressed=true]").ariaPressed = false;
    button.ariaPressed = true;
    sketch.tool = button.dataset.tool;
  });
}
const on = (selector, event, act) =>
  $(selector).addEventListener(event, (what) => !$(selector).ariaDisabled && act(what));
for (const menu of ["#model", "#beside"])
  $(menu).addEventListener("change", () => choose(byId($("#model").value), byId($("#beside").value)));
on("#pen", "input", dipPen);
on("#clamp", "change", recall);
on("#frame", "change", recall);
on("#brush", "input", ({ target }) => (sketch.brush = target.valueAsNumber));
on("#hide", "click", () => sketch.edit(maskBottom));
on("#flip", "click", flip);
on("#clear", "click", () => sketch.edit(() => 0));
on("#fine", "click", fineSheet);
on("#undo", "click", () => sketch.undo());
on("#add", "click", storeCue);
on("#more", "click", storeMore);
on("#forget", "click", () => change(() => ({ action: "forget", forget: [Number($("#pattern").value)] })));

choose(byId(chosen[0]) ?? models[0], byId(chosen[1]));
