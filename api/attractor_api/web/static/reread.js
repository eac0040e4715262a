// Reads a data set's kept upload again. A click in the table of columns sets the reading option that it stands for.

import { discard, read } from "./api.js";
import { $, setup } from "./dom.js";
import { form, onSubmit, readingFields } from "./uploader.js";

const { job, id, read: given, name } = setup();
let reading = readingFields(given);
let failed = null;
let isChanged = false;

const without = (list, column) => (list ?? []).filter((each) => each !== column);

/** The options once this box is ticked. A column has one role at a time. */
function clicked(options, { name: role, value: column, checked }) {
  const changed = { ...options, keep: without(options.keep, column), drop: without(options.drop, column) };
  if (column !== "none" && checked) {
    for (const other of form.querySelectorAll(".roles input:checked")) {
      if (other.value !== column || other.name === role) continue;
      other.checked = false;
      if (other.name === "input") continue;
      $(`.roles [name=${other.name}][value=none]`).checked = true;
      changed[other.name] = other.name === "time" ? undefined : "none";
    }
  }
  if (role === "input") changed[checked ? "keep" : "drop"].push(column);
  else changed[role] = role === "time" && column === "none" ? undefined : column;
  return changed;
}

$(".roles")?.addEventListener("change", ({ target }) => {
  reading = readingFields(clicked(reading.read(), target));
  if (target.name === "label") $("[data-kind=classify]").hidden = target.value === "none";
});

// A button such as Classify means the set as the page shows it, so changed choices are read first.
form.addEventListener("input", () => (isChanged = true));
document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-kind]");
  if (!button || !isChanged) return;
  event.preventDefault();
  form.dispatchEvent(new SubmitEvent("submit", { submitter: button, cancelable: true }));
  $("#stage").scrollIntoView({ block: "nearest" });
});

async function start() {
  if (failed) discard(failed);
  failed = await read("POST", `/v1/jobs/${job}/reread`, { json: { name, read: reading.read() } });
  return failed; // Unless it succeeds, when this page is left.
}

onSubmit(start, async ({ result }, { submitter }) => {
  // Equal rows replace this version, so its job would be left holding a copy of the upload.
  if (result.dataset === id) await discard({ id: job });
  const kind = submitter?.dataset.kind;
  return kind ? `/new?${new URLSearchParams({ kind, data: result.dataset })}` : `/data/${result.dataset}`;
});
