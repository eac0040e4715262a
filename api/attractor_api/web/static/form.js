// A form made from a JSON schema. Each widget is {element, read}; `read` gives undefined for "the default".

import { el, prose } from "./dom.js";
import { Schema, format, isGrid, isObject, literals, parse, tag } from "./schema.js";

const IN_VIEW = 3; // Of a long list of fields, the rest are folded away.
const OF_EVERY_JOB = ["name", "seed", "device", "timeout"];

const equal = (a, b) => JSON.stringify(a) === JSON.stringify(b);
const below = (path, name) => (path ? `${path}.${name}` : String(name));
const labelOf = (path) => path.match(/[^.]*(\.\d+)?$/)[0].replace(/[._]/g, " ") || "kind"; // "rule", or "models 0".
const help = (text, id) => text && el("small", { id }, prose(text.split("\n\n")[0]));
const errorLine = (path) => el("p", { class: "error", id: `error-${path}`, hidden: true });

export class Form {
  /** `names` holds the data sets and models to suggest. */
  constructor(schema, names = {}) {
    this.schema = new Schema(schema);
    this.names = names;
  }

  widget(field, value, path) {
    const arms = this.schema.arms(field);
    if (path === "base")
      return this.choice(field, this.schema.arms(this.schema.root).filter(isNoSweep), value, path);
    if (arms.some((arm) => arm.properties || isGrid(arm))) return this.choice(field, arms, value, path);
    const items = arms.length === 1 && arms[0].items;
    if (items && this.schema.arms(items).some((arm) => arm.properties))
      return this.list(field, items, value, path);
    return this.single(field, arms, value, path);
  }

  /** One labelled input or menu. */
  single(field, arms, value, path) {
    const fixed = arms.every((arm) => literals(arm).length || arm.type === "null");
    const widget = fixed ? this.menu(field, arms, value) : this.text(field, arms, value, path);
    const { element: input, read, extra } = widget;
    Object.assign(input, { id: `field-${path}`, name: path });
    input.setAttribute("aria-describedby", `error-${path} help-${path}`);
    const label = el("label", { for: input.id }, labelOf(path));
    const parts = [label, input, extra, errorLine(path), help(field.description, `help-${path}`)];
    return { element: el("div", { class: "field", "data-path": path }, parts), read };
  }

  menu(field, arms, value) {
    const options = arms.flatMap((arm) => (arm.type === "null" ? [null] : literals(arm)));
    if (value !== undefined && !options.includes(value)) options.push(value); // For the service to refuse.
    const word = (option) => (option === null ? "default" : String(option));
    const element = el(
      "select",
      {},
      options.map((option) => el("option", {}, word(option))),
    );
    element.selectedIndex = Math.max(0, options.indexOf(value === undefined ? field.default : value));
    const chosen = () => options[element.selectedIndex];
    return {
      element,
      read: () => (value === undefined && chosen() === field.default ? undefined : chosen()),
    };
  }

  text(field, arms, value, path) {
    const saved =
      /(^|\.)(model|features|start_from)$/.test(path) && arms.some((arm) => arm.type === "string");
    const offered =
      (path.endsWith("data.name") ? this.names.data : saved && this.names.model) || arms.flatMap(literals);
    const extra =
      offered.length > 0 &&
      el(
        "datalist",
        { id: `list-${path}` },
        offered.map((name) => el("option", { value: name })),
      );
    const element = el("input", {
      value: value === null && field.default != null ? "null" : format(value, arms),
      placeholder: "default" in field ? format(field.default, arms).replace(/^(\[]|{})$/, "") : "required",
      list: extra && extra.id,
      autocomplete: "off",
      autocapitalize: "off",
      spellcheck: "false",
    });
    return {
      element,
      extra,
      read: () => (element.value.trim() ? parse(element.value.trim(), arms) : undefined),
    };
  }

  /** A spec of its own, or a choice among several; the fields follow the choice. */
  choice(field, arms, value, path) {
    const options = arms.flatMap((arm) => this.options(arm, path));
    const start = value === undefined ? field.default : value;
    const bare = options.findIndex((option) => option.name === start); // As in "model": "svm".
    const typed = isObject(start) && field.default?.type ? { type: field.default.type, ...start } : start;
    const fitting = bare >= 0 ? bare : options.findIndex((option) => option.fits(typed));
    const menu = el(
      "select",
      { name: path, "aria-label": `${labelOf(path)}: which` },
      options.map(({ name }) => el("option", {}, name)),
    );
    menu.selectedIndex = Math.max(0, fitting);
    const [about, body] = [el("small"), el("div", { class: "fields" })];
    let inner;
    const show = (given) => {
      const option = options[menu.selectedIndex];
      inner = option.build(given);
      about.replaceChildren(
        ...prose(((option.tagged && option.about) || field.description || "").split("\n\n")[0]),
      );
      body.replaceChildren(...inner.elements);
    };
    // Only what a default sets for itself is filled in: the rest shows as grey defaults.
    const preset = this.pared(field.default, options[menu.selectedIndex].arm);
    show(value === undefined ? preset : value);
    menu.addEventListener("input", () => show(path ? undefined : {}));
    const parts = [el("legend", {}, labelOf(path)), options.length > 1 && menu, about, errorLine(path), body];
    const saysNothing = (given) => [null, {}].some((empty) => equal(given, empty) && equal(preset, empty));
    const read = () => (saysNothing(inner.read()) ? undefined : inner.read());
    return { element: el("fieldset", { class: "group", "data-path": path }, parts), read };
  }

  /** The entries that one arm adds to a choice: a name, a test of a given value, and a maker of fields. */
  options(arm, path) {
    const constant = (name, value) => ({
      name,
      fits: (given) => given === value,
      build: () => ({ elements: [], read: () => value }),
    });
    if (arm.type === "null") return [constant("not used", null)];
    if (literals(arm).length) return literals(arm).map((value) => constant(value, value));
    if (isGrid(arm)) return [{ name: "a grid", fits: isObject, build: (given) => this.grid(given, path) }];
    if (arm.properties) {
      const [field, name] = tag(arm) ?? [];
      const fits = (given) => isObject(given) && (!field || given[field] === name);
      const build = (given) => this.object(arm, given, path);
      return [
        {
          name: name ?? `${arm.title.toLowerCase()}…`,
          tagged: Boolean(name),
          about: arm.description,
          arm,
          fits,
          build,
        },
      ];
    }
    const build = (given) => {
      const { element, read } = this.single({}, [arm], given, path);
      return { elements: [element], read };
    };
    return [
      {
        name: arm.type === "string" ? "saved…" : `${arm.type}…`,
        fits: (given) => given != null && !isObject(given),
        build,
      },
    ];
  }

  /** A spec without the fields that are at their defaults. */
  pared(value, arm) {
    if (!isObject(value) || !arm?.properties) return value;
    return Object.fromEntries(
      Object.entries(value).filter(([name, each]) => !equal(each, arm.properties[name]?.default)),
    );
  }

  object(arm, value, path) {
    const [field, name] = tag(arm) ?? [];
    // A bare word that is not this type's own names a data set, or a Hopfield rule.
    const bare = typeof value === "string" && value !== name && { [field ? "rule" : "name"]: value };
    const given = isObject(value) ? value : bare || {};
    const names = Object.keys(arm.properties).filter((each) => each !== field);
    const widgets = new Map(
      names.map((each) => [each, this.widget(arm.properties[each], given[each], below(path, each))]),
    );
    const element = (each) => widgets.get(each).element;
    const order = this.arrange(arm, names, field === "kind");
    const changed = order.folded.some(
      (each) => given[each] != null && !equal(given[each], arm.properties[each].default),
    );
    const more = el(
      "details",
      { open: changed },
      el("summary", {}, `More: ${order.folded.map(labelOf).join(", ")}`),
      el("div", { class: "fields" }, order.folded.map(element)),
    );
    // A pasted spec's unknown fields are passed on, so that the service can name them.
    const strays = Object.entries(given).filter(([each]) => !(each in arm.properties));
    const read = () => {
      const own = [...widgets]
        .map(([each, widget]) => [each, widget.read()])
        .filter(([, each]) => each !== undefined);
      return Object.fromEntries([...(field ? [[field, name]] : []), ...own, ...strays]);
    };
    return { elements: [...order.shown.map(element), ...(order.folded.length ? [more] : [])], read };
  }

  /** A job shows its own fields and then its name. Any other spec shows its first few, its own before inherited ones. */
  arrange(arm, names, isJob) {
    const own = names.filter((name) => !OF_EVERY_JOB.includes(name));
    if (isJob) return { shown: [...own, "name"], folded: OF_EVERY_JOB.slice(1) };
    const ranked = arm.leading.filter((name) => names.includes(name));
    const count = ranked.length > IN_VIEW + 1 ? IN_VIEW : ranked.length;
    return { shown: ranked.slice(0, count), folded: ranked.slice(count) };
  }

  /** Specs that can be added and removed. */
  list(field, items, value, path) {
    const body = el("div", { class: "fields" });
    let widgets;
    const read = () => widgets.map((widget) => widget.read());
    const change = (values) => {
      show(values);
      add.focus();
      add.dispatchEvent(new Event("input", { bubbles: true }));
    };
    const show = (values, fromDefault = false) => {
      widgets = values.map((each, index) =>
        this.widget(
          fromDefault ? { ...items, default: each } : items,
          fromDefault ? undefined : each,
          below(path, index),
        ),
      );
      widgets.forEach(({ element }, index) =>
        element.append(
          el(
            "button",
            { type: "button", class: "quiet", onclick: () => change(read().toSpliced(index, 1)) },
            "Remove",
          ),
        ),
      );
      body.replaceChildren(...widgets.map(({ element }) => element));
    };
    const add = el("button", { type: "button", onclick: () => change([...read(), undefined]) }, "Add one");
    show([value ?? field.default ?? []].flat(), value == null);
    const parts = [el("legend", {}, labelOf(path)), help(field.description), errorLine(path), body, add];
    return { element: el("fieldset", { class: "group", "data-path": path }, parts), read };
  }

  /** Rows of a dotted field and its values. An empty row always waits at the end. */
  grid(value, path) {
    const lists = [{ type: "array" }];
    const rows = el("div", { class: "wide field" });
    const add = (name = "", values = null) => {
      const inputs = [
        el("input", {
          value: name,
          placeholder: "field, such as seed",
          "aria-label": `${path}: field`,
          list: "dotted",
        }),
        el("input", {
          value: format(values, lists),
          placeholder: "values, such as 0, 1, 2",
          "aria-label": `${path}: values`,
        }),
      ];
      rows.append(el("div", { class: "pair" }, inputs));
    };
    const filled = () =>
      [...rows.children]
        .map((row) => [...row.children].map((input) => input.value.trim()))
        .filter(([name, values]) => name || values);
    Object.entries(isObject(value) ? value : {}).forEach((entry) => add(...entry));
    add();
    rows.addEventListener("input", () => filled().length === rows.children.length && add());
    return {
      elements: [rows],
      read: () => Object.fromEntries(filled().map(([name, values]) => [name, parse(values, lists)])),
    };
  }
}

const isNoSweep = (arm) => tag(arm)[1] !== "sweep";
