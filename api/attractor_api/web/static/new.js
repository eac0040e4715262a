// The new-experiment page. The fields are the one state: the JSON follows them, and Run sends what they hold.

import { address, read } from "./api.js";
import { $, kept, say, setup } from "./dom.js";
import { hasQuestions, showErrors } from "./errors.js";
import { Form } from "./form.js";
import { isObject } from "./schema.js";

const { schema, spec, names, account } = setup();
const [form, text, button] = [$("#experiment"), $("#spec"), $("#experiment .primary")];
const DRAFT = `draft of ${account} at ${location.search}`;
let fields, draft;

function build(given) {
  fields = new Form(schema, names).root(given);
  $("#fields").replaceChildren(fields.element);
}

function keep(changes) {
  draft = { ...draft, ...changes };
  kept.set(DRAFT, draft);
}

function follow() {
  text.value = JSON.stringify(fields.read(), null, 2);
  say($("#spec-error"));
}

/** The spec in the JSON box, if it is one. */
function typed() {
  try {
    const given = JSON.parse(text.value);
    if (!isObject(given)) throw new Error("it must be an object");
    say($("#spec-error"));
    return given;
  } catch (error) {
    say($("#spec-error"), `This is not a spec in JSON: ${error.message}`);
    return null;
  }
}

const edited = () => keep({ spec: fields.read(), text: text.value, hasRun: false });

/** Sending one spec again after a lost answer gives the first job, and not a second. */
function keyFor(json) {
  const sent = JSON.stringify(json);
  if (draft?.sent !== sent) keep({ sent, key: crypto.getRandomValues(new Uint32Array(4)).join("-") });
  return draft.key;
}

$("#fields").addEventListener("input", () => {
  follow();
  edited();
});
text.addEventListener("input", () => {
  const given = typed();
  if (given) build(given);
  edited();
});
text.addEventListener("change", () => typed() && follow());

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (!typed()) return text.focus();
  const json = fields.read();
  if (hasQuestions(form)) return;
  edited();
  button.disabled = true;
  try {
    const job = await read("POST", "/v1/jobs", { json, wait: 1, key: keyFor(json) });
    keep({ hasRun: true, sent: null });
    location.assign(address(`/jobs/${job.id}`));
  } catch (refusal) {
    showErrors(form, refusal);
    button.disabled = false;
  }
});

function start() {
  build(draft?.spec ?? spec);
  follow();
  text.value = draft?.text ?? text.value;
  typed();
  $("#restored").hidden = !draft;
  button.disabled = false;
}

$("#restored button").addEventListener("click", () => {
  kept.remove(DRAFT);
  draft = null;
  start();
});

// Back and a reload show the form as it was left. A new visit does so only if it was never run.
draft = kept.get(DRAFT);
if (draft?.hasRun && performance.getEntriesByType("navigation")[0]?.type === "navigate") {
  kept.remove(DRAFT);
  draft = null;
}
start();
