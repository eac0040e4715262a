import { NO_ANSWER, address, finished, refusal } from "./api.js";
import { $, setup } from "./dom.js";
import { showErrors } from "./errors.js";
import { Form } from "./form.js";

const [form, bar, stage, button] = ["#upload", "#upload progress", "#stage", "#upload .primary"].map((each) =>
  $(each),
);
const { schema } = setup();
const reading = new Form(schema).object(schema, {}, "");
$("#reading").append(...reading.elements);

function body() {
  const parts = new FormData();
  parts.append("name", $("#field-name").value.trim());
  parts.append("options", JSON.stringify(reading.read()));
  for (const input of form.querySelectorAll("[type=file]")) {
    const role = input.name === "folder" ? "file" : input.name;
    for (const file of input.files) parts.append(role, file, file.webkitRelativePath || file.name);
  }
  return parts;
}

function report(message, fraction) {
  stage.textContent = message;
  bar.hidden = !message;
  bar.value = fraction ?? 0;
  button.disabled = Boolean(message);
}

/** fetch cannot tell how much of a body has been sent. */
const send = (parts) =>
  new Promise((resolve, reject) => {
    const call = new XMLHttpRequest();
    call.open("POST", address("/v1/datasets"));
    call.upload.onprogress = ({ loaded, total }) => report("Uploading", loaded / (total || 1));
    call.onload = () =>
      call.status === 202 ? resolve(JSON.parse(call.response)) : reject(refusal(call.status, call.response));
    call.onerror = () =>
      reject(new Error(`The upload broke off: the file may be over the size limit. Or else: ${NO_ANSWER}`));
    call.send(parts);
  });

// A file and a folder are alternatives: choosing one drops the other.
for (const [chosen, other] of [
  ["file", "folder"],
  ["folder", "file"],
]) {
  $(`#field-${chosen}`).addEventListener("change", () => ($(`#field-${other}`).value = ""));
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const parts = body();
  if (!parts.has("file"))
    return showErrors(form, { errors: [{ field: "file", message: "Choose a file or a folder." }] });
  showErrors(form);
  report("Uploading");
  try {
    const waiting = (job) => report(job.waiting || job.progress.message || "Reading", job.progress.fraction);
    const { result } = await finished(await send(parts), waiting);
    location.assign(address(`/data/${result.dataset}`));
  } catch (error) {
    error.errors?.forEach((each) => (each.field = each.field.replace(/^read\./, "")));
    showErrors(form, error);
  }
  report("");
});
