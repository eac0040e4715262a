// A sweep's or a search's grid: rows of a field, chosen from a list, and the values to try.

import { el, errorLine } from "./dom.js";
import { isObject } from "./schema.js";
import { format, valueOf } from "./typed.js";

export class Grid {
  rows = [];
  offered = new Map();

  constructor(value, path) {
    this.path = path;
    this.element = el("div", { class: "wide field", oninput: () => this.offer(this.offered) });
    this.given = Object.entries(isObject(value) ? value : {});
  }

  /** `offered` maps each dotted field to its arms and its choices. An empty row always waits at the end. */
  offer(offered) {
    this.offered = offered;
    this.given.splice(0).forEach((entry) => this.add(...entry));
    if (!this.rows.length || this.filled.includes(this.rows.at(-1))) this.add();
    const taken = this.rows.map(({ menu }) => menu.value);
    for (const { element, menu, input } of this.rows) {
      const chosen = menu.value;
      const free = [...new Set([chosen, ...offered.keys()])].filter(
        (name) => name && (name === chosen || !taken.includes(name)),
      );
      const names = ["", ...free.sort()];
      if (String([...menu.options].map((option) => option.value)) !== String(names))
        menu.replaceChildren(...names.map((value) => el("option", { value }, value || "choose a field…")));
      menu.value = chosen;
      element.dataset.path = `${this.path}.${chosen}`;
      input.placeholder = offered.get(chosen)?.choices.join(", ") || "values, such as 0, 1, 2";
    }
  }

  add(name = "", values = null) {
    const menu = el("select", { "aria-label": `${this.path}: field` }, el("option", {}, name));
    const error = errorLine(`${this.path}-${this.rows.length}`);
    const input = el("input", {
      value: format(values, this.armsOf(name)),
      "aria-label": `${this.path}: values`,
      "aria-describedby": error.id,
    });
    const element = el("div", { class: "pair" }, menu, input, error);
    this.rows.push({ element, menu, input });
    this.element.append(element);
  }

  armsOf(name) {
    return [{ type: "array", itemArms: this.offered.get(name)?.arms ?? [] }];
  }

  get filled() {
    return this.rows.filter(({ menu, input }) => menu.value || input.value.trim());
  }

  read() {
    if (!this.rows.length) return Object.fromEntries(this.given);
    const entries = this.rows.flatMap(({ menu, input }) => {
      const values = valueOf(input, this.armsOf(menu.value));
      if (!menu.value && values) input.setCustomValidity("Choose the field for these values.");
      return menu.value || values ? [[menu.value, values ?? []]] : [];
    });
    return Object.fromEntries(entries);
  }
}
