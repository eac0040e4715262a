// One click stores ten digits in two memories, and opens the playground on both.

import { address, run } from "./api.js";
import { $, kept, say } from "./dom.js";

const RULES = { hebb: "Hebb's rule", projection: "Projection rule" };
// One row of `digits` for each class. These are upright and plain, so a drawing reaches them far more often than it
// does the set's first ten.
const ROWS = [646, 1237, 1081, 143, 1456, 365, 490, 820, 513, 254];
const button = $("#starter");
const words = button.textContent;

button.addEventListener("click", async () => {
  Object.assign(button, { disabled: true, textContent: "Storing ten digits…" });
  const store = ([rule, name]) =>
    run({ kind: "recall", data: { rows: ROWS }, model: { rule }, name: `${name} on ten digits` });
  try {
    const [model, beside] = (await Promise.all(Object.entries(RULES).map(store))).map(
      ({ result }) => result.model,
    );
    addEventListener("pagehide", () => kept.remove("cue")); // The new memories start from a digit of their own.
    location.assign(address(`/playground?${new URLSearchParams({ model, beside })}`));
  } catch (error) {
    say($("#notice"), error.message);
    Object.assign(button, { disabled: false, textContent: words });
  }
});
