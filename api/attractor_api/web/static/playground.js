import { read } from "./api.js";
import { $, el, setup } from "./dom.js";
import { Pane } from "./pane.js";
import { asPicture, inverted, thumbnail } from "./pixels.js";
import { Sketch } from "./sketch.js";

const FLIPPED = 0.05;
const { models, chosen } = setup();
const [slider, playButton] = [$("#step"), $("#play")];
const sketch = new Sketch($("#cue"), $(".pointer"), recall);
const byId = (id) => models.find((model) => model.id === id);
const sameShape = (a, b) => ["size", "width", "channels"].every((key) => a[key] === b[key]);
let panes = [];
let [busy, stale, timer] = [false, false, null];

/** One cue is on its way at a time. Of those drawn meanwhile, only the last is sent. */
async function recall() {
  stale = true;
  if (busy) return;
  for (busy = true; stale;) {
    stale = false;
    await Promise.all(panes.map((pane) => pane.recall([...sketch.levels], $("#clamp").checked)));
  }
  busy = false;
  slider.max = Math.max(...panes.map((pane) => pane.lastStep));
  if (matchMedia("(prefers-reduced-motion: reduce)").matches) go(slider.max);
  else play();
}

function go(step) {
  slider.value = step;
  $(".player output").value = `step ${slider.value} of ${slider.max}`;
  panes.forEach((pane) => pane.show(slider.valueAsNumber));
}

function pause() {
  timer = clearInterval(timer);
  playButton.textContent = "Play";
}

function play(from = 0) {
  pause();
  go(from);
  playButton.textContent = "Pause";
  const advance = () => {
    go(slider.valueAsNumber + 1);
    if (slider.value === slider.max) pause();
  };
  timer = setInterval(advance, Math.min(450, Math.max(40, 3000 / slider.max)));
}

const maskBottom = (level, index) => (index >= Math.ceil(sketch.height / 2) * sketch.width ? null : level);

/** A memory of colour pictures is drawn on in the chosen colour, and any other in full ink. */
function dipPen() {
  const colour = [1, 3, 5].map((at) => parseInt($("#pen").value.slice(at, at + 2), 16));
  sketch.ink = $("#pen").parentElement.hidden ? 255 : $(".dark-ink") ? inverted(colour) : colour;
}

/** The cue is kept for as long as it fits the chosen memory. */
async function choose(model, beside) {
  const others = models.filter((other) => other !== model && sameShape(other, model));
  beside = others.includes(beside) ? beside : undefined;
  const option = (each, selected) => el("option", { value: each.id, selected }, each.title);
  $("#model").replaceChildren(...models.map((each) => option(each, each === model)));
  $("#beside").replaceChildren(
    el("option", { value: "" }, "no other"),
    ...others.map((each) => option(each, each === beside)),
  );
  history.replaceState(
    null,
    "",
    `?${new URLSearchParams({ model: model.id, ...(beside && { beside: beside.id }) })}`,
  );

  const rows = await read("GET", `/playground/${model.id}/examples`).catch(() => []);
  const examples = rows.map((row) => asPicture(row, model));
  if ($("#model").value !== model.id) return;
  const [background, ink] = model.scale;
  $(".stage").classList.toggle("dark-ink", ink < background);
  $("#pen").parentElement.hidden = model.channels === 1;
  dipPen();
  const start = (levels, index) =>
    el(
      "button",
      { type: "button", "aria-label": `Picture ${index}`, onclick: () => sketch.edit((_, at) => levels[at]) },
      thumbnail(levels, model.width),
    );
  $("#examples").replaceChildren(...examples.map(start));
  $("#examples-heading").hidden = !examples.length;
  if (!panes.length || !sameShape(panes[0].model, model)) {
    sketch.reset(examples[0] ?? Array(model.size).fill(0), model.width);
    sketch.reset(sketch.levels.map(maskBottom), model.width);
    sketch.brush = Math.max(1, Math.round(model.width / 14));
    Object.assign($("#brush"), { max: Math.max(3, model.width >> 2), value: sketch.brush });
  }
  sketch.show();
  panes.forEach((pane) => pane.element.remove());
  panes = [model, beside].filter(Boolean).map((each) => new Pane(each));
  $(".stage").append(...panes.map((pane) => pane.element));
  recall();
}

for (const button of document.querySelectorAll("[data-tool]")) {
  button.addEventListener("click", () => {
    $("[data-tool][aria-pressed=true]").ariaPressed = false;
    button.ariaPressed = true;
    sketch.tool = button.dataset.tool;
  });
}
const on = (selector, event, act) => $(selector).addEventListener(event, act);
for (const menu of ["#model", "#beside"])
  on(menu, "change", () => choose(byId($("#model").value), byId($("#beside").value)));
on("#pen", "input", dipPen);
on("#clamp", "change", recall);
on("#brush", "input", ({ target }) => (sketch.brush = target.valueAsNumber));
on("#hide", "click", () => sketch.edit(maskBottom));
on("#flip", "click", () =>
  sketch.edit((level) => (level !== null && Math.random() < FLIPPED ? inverted(level) : level)),
);
on("#clear", "click", () => sketch.edit(() => 0));
on("#undo", "click", () => sketch.undo());
on("#play", "click", () => (timer ? pause() : play(slider.value === slider.max ? 0 : slider.valueAsNumber)));
on("#step", "input", () => {
  pause();
  go(slider.value);
});

choose(byId(chosen[0]) ?? models[0], byId(chosen[1]));
