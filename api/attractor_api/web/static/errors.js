// A refusal, shown in the form that caused it.

import { address } from "./api.js";
import { $, el, prose, say } from "./dom.js";

/** In a tab of its own, so that this one keeps its chosen files. */
const signInLink = () => el("a", { href: address("/sign-in"), target: "_blank" }, "Sign in in a new tab");

const controlIn = (place) => $(":scope > input", place) ?? $(":scope > select", place);

/** Puts each of a refusal's errors at its field, or at the nearest one above it. With no refusal, clears them. */
export function showErrors(form, refusal) {
  form.querySelectorAll(".error").forEach((line) => say(line));
  form.querySelectorAll("[aria-invalid]").forEach((input) => input.removeAttribute("aria-invalid"));
  if (!refusal) return;
  const places = [...form.querySelectorAll("[data-path]")];
  const find = (path) => places.findLast((place) => place.dataset.path === path);
  const [placed, unplaced] = [[], []];
  for (const { field, message } of refusal.errors ?? []) {
    const parts = field.split(".");
    const place = parts.map((_, depth) => find(parts.slice(0, depth + 1).join("."))).findLast(Boolean);
    if (!place) {
      unplaced.push(field ? `${field}: ${message}` : message);
      continue;
    }
    const line = $(":scope > .error", place);
    line.append(...prose(`${place.dataset.path === field ? "" : `${field}: `}${message} `));
    line.hidden = false;
    controlIn(place)?.setAttribute("aria-invalid", true);
    for (let fold = place; (fold = fold.parentElement.closest("details"));) fold.open = true;
    placed.push(place);
  }
  const marked = placed.length ? `Mend the marked field${placed.length > 1 ? "s" : ""}.` : "";
  say($("[data-refusal]", form), [...unplaced, marked].join(" ").trim() || refusal.message);
  if (refusal.status === 401) $("[data-refusal]", form).append(" ", signInLink());
  if (placed.length) (controlIn(placed[0]) ?? $("input, select", placed[0]))?.focus();
}

/** Shows the questions about what was typed, as a refusal's errors are shown. */
export function hasQuestions(form) {
  const errors = [...form.querySelectorAll("input:invalid")].map((input) => ({
    field: input.closest("[data-path]").dataset.path,
    message: input.validationMessage,
  }));
  showErrors(form, errors.length ? { errors } : undefined);
  return errors.length > 0;
}
