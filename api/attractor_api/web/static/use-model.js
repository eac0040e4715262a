// A saved model on dropped files. The answers are the report of an `apply` job.

import { $, setup } from "./dom.js";
import { form, onSubmit, readingFields, upload } from "./uploader.js";

const { model, title } = setup();
const colour = $("#field-unknown");
const reading = readingFields({}, colour ? ["unknown"] : []);

function start({ submitter }) {
  const action = submitter.value;
  const files = [...form.querySelectorAll("#field-file, #field-folder")].flatMap((input) => [...input.files]);
  const what = files.length === 1 ? files[0].name : `${files.length} files`;
  // The name of an `add` job would become that of the new version.
  const name = action === "add" ? undefined : `${what.slice(0, 80)} through ${title.slice(0, 100)}`;
  const unknown = colour?.value.trim() || undefined;
  return upload(`/v1/models/${model}/apply`, { action, name, unknown, ...reading.read() });
}

onSubmit(start, ({ id, result }) => (result.model ? `/models/${result.model}` : `/jobs/${id}`));
