// A form that sends files, shows its progress, and waits for the job that reads them.

import { NO_ANSWER, address, finished, refusal } from "./api.js";
import { $, setup } from "./dom.js";
import { hasQuestions, showErrors } from "./errors.js";
import { Form } from "./form.js";

export const form = $("#upload");

/** The fields of the reading options but for those `omitted`, which the page has in another place. */
export function readingFields(given = {}, omitted = []) {
  const { schema } = setup();
  const properties = Object.entries(schema.properties).filter(([name]) => !omitted.includes(name));
  const arm = { ...schema, properties: Object.fromEntries(properties) };
  const builder = new Form(schema);
  const fields = builder.object(arm, builder.pared(given, schema), "");
  $("#reading").replaceChildren(...fields.elements);
  form.addEventListener("input", fields.read); // Reading raises any question about what was typed.
  return fields;
}

function report(message, fraction) {
  $("#stage").textContent = message;
  Object.assign($("progress", form), { hidden: !message, value: fraction ?? 0 });
  for (const button of form.querySelectorAll("button")) button.disabled = Boolean(message);
}

/** Sends the chosen files with these options, and gives the job. fetch cannot tell how much has been sent. */
export function upload(path, options) {
  const parts = new FormData();
  parts.append("options", JSON.stringify(options));
  for (const input of form.querySelectorAll("[type=file]")) {
    const role = input.name === "folder" ? "file" : input.name;
    for (const file of input.files) parts.append(role, file, file.webkitRelativePath || file.name);
  }
  if (!parts.has("file")) throw { errors: [{ field: "file", message: "Choose a file, or drop one here." }] };
  return new Promise((resolve, reject) => {
    const call = new XMLHttpRequest();
    call.open("POST", address(path));
    call.upload.onprogress = ({ loaded, total }) => report("Uploading", loaded / (total || 1));
    call.onload = () =>
      call.status === 202 ? resolve(JSON.parse(call.response)) : reject(refusal(call.status, call.response));
    call.onerror = () =>
      reject(new Error(`The upload broke off: the file may be over the size limit. Or else: ${NO_ANSWER}`));
    call.send(parts);
  });
}

/** `start` gives the job for a submit event. `destination` gives the page to open once it has succeeded. */
export function onSubmit(start, destination) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if ($("#stage").textContent || hasQuestions(form)) return;
    report("Sending");
    try {
      const waiting = (job) =>
        report(job.waiting || job.progress.message || "Reading", job.progress.fraction);
      const job = await finished(await start(event), waiting);
      location.assign(address(await destination(job, event)));
    } catch (error) {
      error.errors?.forEach((each) => (each.field = each.field.replace(/^read\./, "")));
      showErrors(form, error);
      report("");
    }
  });
}

// A file and a folder are alternatives: choosing one drops the other.
form.addEventListener("change", ({ target }) => {
  const other = $(`#field-${{ file: "folder", folder: "file" }[target.name]}`);
  if (other) other.value = "";
});
