import { address, read } from "./api.js";
import { $, el, say, setup } from "./dom.js";
import { showErrors } from "./errors.js";
import { Form } from "./form.js";
import { isObject } from "./schema.js";

const { schema, spec, names } = setup();
const [form, text, dotted] = [$("#experiment"), $("#spec"), el("datalist", { id: "dotted" })];
let fields;

function build(given) {
  fields = new Form(schema, names).widget(schema, given, "");
  $("#fields").replaceChildren(fields.element, dotted);
}

/** The spec and the fields that a grid can vary both follow the form. */
function follow() {
  text.value = JSON.stringify(fields.read(), null, 2);
  say($("#spec-error"));
  const paths = [...form.querySelectorAll(".field[data-path]")].map((field) =>
    field.dataset.path.replace(/^base\./, ""),
  );
  dotted.replaceChildren(...[...new Set(paths)].map((value) => el("option", { value })));
}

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

$("#fields").addEventListener("input", follow);
text.addEventListener("input", () => {
  const given = typed();
  if (given) build(given);
});

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  showErrors(form);
  const [json, button] = [typed(), $("button.primary", form)];
  if (!json) return text.focus();
  button.disabled = true;
  try {
    const job = await read("POST", "/v1/jobs", { json, wait: 1 });
    location.assign(address(`/jobs/${job.id}`));
  } catch (refusal) {
    showErrors(form, refusal);
    button.disabled = false;
  }
});

addEventListener("pageshow", () => ($("button.primary", form).disabled = false));
build(spec);
follow();
