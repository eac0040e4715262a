// Workers hold the built-in sets, so a preview of one is a small job.

import { discard, finished, read, request } from "./api.js";
import { $, el } from "./dom.js";
import { thumbnail } from "./pixels.js";

const place = $("#preview");
const [button, status] = [$("button", place), $("[role=status]", place)];

async function firstPictures({ id, result }) {
  request("DELETE", `/v1/models/${result.model}`).catch(() => {});
  const { width, height, strips } = await read("GET", `/v1/jobs/${id}/figures/recall.json`);
  const levels = Uint8Array.from(atob(strips[0].pixels.replaceAll("-", "+").replaceAll("_", "/")), (c) =>
    c.charCodeAt(0),
  );
  const size = width * height;
  return Array.from({ length: levels.length / size }, (_, i) =>
    thumbnail(levels.subarray(i * size, (i + 1) * size), width),
  );
}

async function show() {
  button.disabled = true;
  const spec = {
    kind: "recall",
    data: { name: place.dataset.name, rows: 10 },
    model: "nearest",
    explain: false,
    watch: 0,
  };
  try {
    const job = await read("POST", "/v1/jobs", { json: spec });
    const waiting = ({ waiting, progress }) => (status.textContent = waiting || progress.message);
    const pictures = await finished(job, waiting)
      .then(firstPictures)
      .finally(() => discard(job));
    place.replaceChildren(
      el("h2", {}, "The first rows"),
      el("div", { class: "thumbs large", role: "img", "aria-label": "The first rows" }, pictures),
    );
  } catch (error) {
    status.textContent = error.message;
    button.disabled = false;
  }
}

button.addEventListener("click", show);
