// The jobs that are ticked for a comparison stay ticked through paging, filters and Back.

import { $, el, kept } from "./dom.js";

const form = $("#compare");
const hint = $("#ticks").textContent;
const ticked = new Set(kept.get("ticks"));

function show() {
  kept.set("ticks", [...ticked]);
  const boxes = [...document.querySelectorAll("[type=checkbox][name=job]")];
  for (const box of boxes) box.checked = ticked.has(box.value);
  const elsewhere = [...ticked.difference(new Set(boxes.map((box) => box.value)))];
  form.querySelectorAll("[type=hidden]").forEach((input) => input.remove());
  form.append(...elsewhere.map((value) => el("input", { type: "hidden", name: "job", value })));
  const words = `${ticked.size} ticked${elsewhere.length ? `, ${elsewhere.length} not on this page` : ""}`;
  $("#ticks").textContent = ticked.size ? words : hint;
  $("[type=reset]", form).hidden = !ticked.size;
  $("[type=submit]", form).disabled = ticked.size < 2;
}

document.addEventListener("change", ({ target }) => {
  if (target.name !== "job") return;
  ticked[target.checked ? "add" : "delete"](target.value);
  show();
});
form.addEventListener("reset", () => {
  ticked.clear();
  show();
});
form.addEventListener("submit", () => kept.remove("ticks"));
new MutationObserver(show).observe($("#live"), { childList: true, subtree: true });
addEventListener("pageshow", show);
show();
