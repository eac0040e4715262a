// Adds a data set. After a failed reading, only the new choices are sent, and not the files again.

import { discard, read } from "./api.js";
import { $ } from "./dom.js";
import { form, onSubmit, readingFields, upload } from "./uploader.js";

const reading = readingFields();
let sent = null; // The job that holds the chosen files.

form.addEventListener("change", ({ target }) => target.type === "file" && (sent = null));

async function start() {
  const [first, ...others] = $("#field-file").files;
  const several = others.length ? `${first.name.slice(0, 150)} and ${others.length} more` : undefined;
  const [name, earlier] = [$("#field-name").value.trim() || several, sent];
  sent = null; // If the service cannot read them again, the next try uploads them.
  sent = await (
    earlier
      ? read("POST", `/v1/jobs/${earlier.id}/reread`, { json: { name, read: reading.read() } })
      : upload("/v1/datasets", { name, keep_upload: true, ...reading.read() })
  ).catch((refusal) => {
    if (refusal.status === 422) sent = earlier;
    throw refusal;
  });
  if (earlier) await discard(earlier);
  return sent;
}

onSubmit(start, ({ result }) => `/data/${result.dataset}`);
