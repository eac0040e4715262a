// One click stores ten digits in two memories, and opens the playground on both.

import { address, run } from "./api.js";
import { $, say } from "./dom.js";

const RULES = { hebb: "Hebb's rule", projection: "Projection rule" };
const button = $("#starter");
const words = button.textContent;

button.addEventListener("click", async () => {
  Object.assign(button, { disabled: true, textContent: "Storing ten digits…" });
  const store = ([rule, name]) => run({ kind: "recall", model: { rule }, name: `${name} on ten digits` });
  try {
    const [model, beside] = (await Promise.all(Object.entries(RULES).map(store))).map(
      ({ result }) => result.model,
    );
    location.assign(address(`/playground?${new URLSearchParams({ model, beside })}`));
  } catch (error) {
    say($("#notice"), error.message);
    Object.assign(button, { disabled: false, textContent: words });
  }
});
