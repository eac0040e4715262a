// A form made from a JSON schema. Each widget is {element, read}; `read` gives undefined for "the default".

import { el, errorLine, prose } from "./dom.js";
import { Grid } from "./grid.js";
import { Schema, isGrid, isObject, literals, tag } from "./schema.js";
import { format, valueOf } from "./typed.js";

const IN_VIEW = 3; // Of a long list of fields, the rest are folded away.
const OF_EVERY_JOB = ["name", "seed", "device", "timeout"];

const equal = (a, b) => JSON.stringify(a) === JSON.stringify(b);
const below = (path, name) => (path ? `${path}.${name}` : String(name));
const labelOf = (path) => path.match(/[^.]*(\.\d+)?$/)[0].replace(/[._]/g, " ") || "kind"; // "rule", or "models 0".
const help = (text, id) => text && el("small", { id }, prose(text.split("\n\n")[0]));
const only = (object, test) => Object.fromEntries(Object.entries(object).filter((entry) => test(...entry)));
const isNoSweep = (arm) => tag(arm)?.[1] !== "sweep";
const constant = (name, value) => ({
  name,
  fits: (given) => given === value,
  build: () => ({ elements: [], read: () => value }),
});

export class Form {
  controls = new Map(); // By path: each menu or input, with the values that it takes.
  grids = new Map();

  /** `names` holds the data sets and models to choose from. */
  constructor(schema, names = {}) {
    this.schema = new Schema(schema);
    this.names = names;
  }

  /** The widget of the whole schema. Its grids offer the fields that the form has at the time. */
  root(value) {
    const widget = this.widget(this.schema.root, value, "");
    const offer = () => {
      for (const [path, grid] of this.grids) grid.offer(this.variable(path, widget.element));
    };
    widget.element.addEventListener("input", offer);
    offer();
    return widget;
  }

  /** A sweep varies the fields of its base, and a search those of the model and its features. */
  variable(gridPath, within) {
    const start = gridPath === "grid" ? "base." : gridPath.replace(/search$/, "");
    const wanted = gridPath === "grid" ? /^(?!name$)/ : /^(model\.|features)/;
    const shown = [...this.controls].filter(
      ([path, { element }]) => path.startsWith(start) && within.contains(element),
    );
    const named = shown.map(([path, control]) => [path.slice(start.length), control]);
    return new Map(named.filter(([name]) => wanted.test(name)));
  }

  armsAt(field, path) {
    return path === "base" ? this.schema.arms(this.schema.root).filter(isNoSweep) : this.schema.arms(field);
  }

  widget(field, value, path) {
    const arms = this.armsAt(field, path);
    if (arms.some((arm) => arm.properties || isGrid(arm))) return this.choice(field, arms, value, path);
    if (arms.length === 1 && arms[0].itemArms?.some((arm) => arm.properties))
      return this.list(field, arms[0].items, value, path);
    return this.single(field, arms, value, path);
  }

  /** One labelled input or menu. */
  single(field, arms, value, path) {
    const entries = this.saved(field, arms, path) ?? this.fixed(arms);
    const widget = entries ? this.menu(field, entries, value) : this.text(field, arms, value);
    const input = Object.assign(widget.element, { id: `field-${path}`, name: path });
    input.setAttribute("aria-describedby", `error-${path} help-${path}`);
    const choices = (entries?.map(([each]) => each) ?? arms.flatMap(literals)).filter((each) => each != null);
    this.controls.set(path, { element: input, arms, choices });
    const label = el("label", { for: input.id }, labelOf(path));
    const parts = [label, input, errorLine(path), help(field.description, `help-${path}`)];
    return { ...widget, input, element: el("div", { class: "field", "data-path": path }, parts) };
  }

  /** A menu's entries, each a value and its words, where the field takes only a few values. */
  fixed(arms) {
    if (!arms.every((arm) => literals(arm).length || arm.type === "null")) return undefined;
    const values = arms.flatMap((arm) => (arm.type === "null" ? [null] : literals(arm)));
    return values.map((value) => [value, value === null ? "default" : String(value)]);
  }

  /** The same, where it takes a data set or a saved model. */
  saved(field, arms, path) {
    const [, name] = path.match(/(?:^|\.)(data\.name|model|features|start_from)$/) ?? [];
    const entries = arms.some((arm) => arm.type === "string") && this.names[name];
    if (!entries) return undefined;
    const isOptional = arms.some((arm) => arm.type === "null");
    return field.default ? entries : [[field.default, isOptional ? "none" : "choose…"], ...entries];
  }

  /** `shown` is what the menu shows, even where that is the default. */
  menu(field, entries, value) {
    const isListed = value === undefined || entries.some(([each]) => each === value);
    const all = isListed ? entries : [...entries, [value, format(value, [])]]; // The service judges it.
    const element = el(
      "select",
      {},
      all.map(([each, words]) => el("option", { value: String(each) }, words)),
    );
    const select = (wanted) => {
      element.selectedIndex = Math.max(
        0,
        all.findIndex(([each]) => each === wanted),
      );
    };
    select(value === undefined ? field.default : value);
    const shown = () => all[element.selectedIndex][0];
    const read = () => (value === undefined && shown() === field.default ? undefined : shown());
    return { element, read, shown, select };
  }

  text(field, arms, value) {
    const element = el("input", {
      value: value === null && field.default != null ? "null" : format(value, arms),
      placeholder: "default" in field ? format(field.default, arms).replace(/^(\[]|{})$/, "") : "required",
      autocomplete: "off",
      autocapitalize: "off",
      spellcheck: "false",
    });
    return { element, read: () => valueOf(element, arms) };
  }

  /** A spec of its own, or a choice among several; the fields follow the choice. */
  choice(field, arms, value, path) {
    const options = arms.flatMap((arm) => this.options(arm, path));
    const start = value === undefined ? field.default : value;
    let fitting = this.fitting(options, field, start);
    if (fitting < 0 && value != null) fitting = options.push(constant(format(value, []), value)) - 1;
    const menu = el(
      "select",
      { name: path, "aria-label": `${labelOf(path)}: which` },
      options.map(({ name }) => el("option", {}, name)),
    );
    menu.selectedIndex = Math.max(0, fitting);
    if (options.length > 1 && path) {
      const choices = options.filter((option) => option.tagged).map((option) => option.name);
      this.controls.set(path, { element: menu, arms, choices });
    }
    const [about, body, left] = [el("small"), el("div", { class: "fields" }), new Map()];
    let option, inner;
    const show = (given) => {
      option = options[menu.selectedIndex];
      inner = option.build(given);
      about.replaceChildren(
        ...prose(((option.tagged && option.about) || field.description || "").split("\n\n")[0]),
      );
      body.replaceChildren(...inner.elements);
    };
    // Only what a default sets for itself is filled in: the rest shows as grey defaults.
    const preset = this.pared(field.default, options[menu.selectedIndex].arm);
    show(value === undefined ? preset : value);
    // A change of choice takes along what still applies, and a return brings back the rest.
    menu.addEventListener("input", () => {
      const [next, given] = [options[menu.selectedIndex], inner.read()];
      left.set(option, given);
      show(next.arm ? this.carried(given, option.arm, next.arm, left.get(next), path) : left.get(next));
    });
    const parts = [el("legend", {}, labelOf(path)), options.length > 1 && menu, about, errorLine(path), body];
    const saysNothing = (given) => [null, {}].some((empty) => equal(given, empty) && equal(preset, empty));
    const read = () => (saysNothing(inner.read()) ? undefined : inner.read());
    return { element: el("fieldset", { class: "group", "data-path": path }, parts), read };
  }

  /** The position of the option that a value belongs to, or -1. */
  fitting(options, field, value) {
    const bare = options.findIndex((option) => option.name === value); // As in "model": "svm".
    if (bare >= 0) return bare;
    const type = field.default?.type ?? options.find((option) => option.tagged)?.name;
    const typed = isObject(value) && type ? { type, ...value } : value;
    return options.findIndex((option) => option.fits(typed));
  }

  /** A spec of the arm `to`, with all that was set for `from` and that `to` takes, over what it `had` before. */
  carried(given, from, to, had = {}, path = "") {
    if (!from) return had;
    if (!isNoSweep(to) && tag(from)?.[0] === "kind") return { ...had, base: given };
    if (!isNoSweep(from)) {
      const base = this.armsAt({}, "base").find((arm) => tag(arm)[1] === given.base.kind);
      return base === to ? given.base : this.carried(given.base, base, to, had, path);
    }
    const moved = { ...had };
    for (const [name, value] of Object.entries(given)) {
      const [old, field] = [from.properties[name], to.properties[name]];
      if (!old || !field || name === tag(from)?.[0]) continue;
      const arms = this.armsAt(field, below(path, name));
      const [before, after] = [old, field].map((each) => this.preset(each));
      if (equal(value, before) || !this.takes(arms, value, old)) continue;
      // The ten rows that `recall` starts with are no choice of the user's.
      const own = isObject(value) && !value.type && only(value, (part, each) => !equal(each, before?.[part]));
      moved[name] = own ? { ...(had[name] ?? after), ...own } : value;
    }
    return moved;
  }

  takes(arms, value, old) {
    if (isObject(value)) return arms.some((arm) => this.options(arm, "")[0].fits(value));
    const kinds = (each) => each.map((arm) => arm.type).filter((type) => type !== "null");
    const values = this.fixed(arms)?.map(([each]) => each);
    const isAlike = kinds(arms).some((type) => kinds(this.schema.arms(old)).includes(type));
    return values ? values.includes(value) : isAlike;
  }

  preset(field) {
    const arms = this.schema.arms(field).filter((arm) => arm.properties);
    const arm = arms.find((each) => !tag(each) || tag(each)[1] === field.default?.type);
    return this.pared(field.default, arm);
  }

  /** The entries that one arm adds to a choice: a name, a test of a given value, and a maker of fields. */
  options(arm, path) {
    if (arm.type === "null") return [constant("not used", null)];
    if (literals(arm).length) return literals(arm).map((value) => constant(value, value));
    if (isGrid(arm)) return [{ name: "a grid", fits: isObject, build: (given) => this.grid(given, path) }];
    if (arm.properties) {
      const [field, name] = tag(arm) ?? [];
      const word = field ? "rule" : "name"; // A bare word names a data set, or a Hopfield rule.
      const takesWord = (given) =>
        typeof given === "string" &&
        word in arm.properties &&
        (!field || this.schema.arms(arm.properties.rule).flatMap(literals).includes(given));
      return [
        {
          name: name ?? `${arm.title.toLowerCase()}…`,
          tagged: Boolean(name),
          about: arm.description,
          arm,
          fits: (given) => takesWord(given) || (isObject(given) && (!field || given[field] === name)),
          build: (given) => this.object(arm, takesWord(given) ? { [word]: given } : given, path),
        },
      ];
    }
    const build = (given) => {
      const { element, read } = this.single({}, [arm], given, path);
      return { elements: [element], read };
    };
    const fits = (given) => given != null && !isObject(given);
    return [{ name: arm.type === "string" ? "saved…" : `${arm.type}…`, fits, build }];
  }

  /** A spec without the fields that are at their defaults. */
  pared(value, arm) {
    if (!isObject(value) || !arm?.properties) return value;
    return only(value, (name, each) => name === "type" || !equal(each, arm.properties[name]?.default));
  }

  object(arm, value, path) {
    const [field, name] = tag(arm) ?? [];
    const stated = isObject(value) ? value : {};
    const implied = (fields) =>
      Object.assign({}, ...Object.entries(fields).map(([each, set]) => set && arm.implies[each]));
    const given = { ...implied(stated), ...stated };
    const names = Object.keys(arm.properties).filter((each) => each !== field);
    const widgets = new Map(
      names.map((each) => [each, this.widget(arm.properties[each], given[each], below(path, each))]),
    );
    // A degree implies the polynomial energy, so typing one turns that menu, and the menu has the last word.
    for (const each of Object.keys(arm.implies))
      widgets.get(each).input?.addEventListener("input", () => {
        const turned = implied({ [each]: widgets.get(each).read() });
        for (const [other, choice] of Object.entries(turned)) widgets.get(other).select?.(choice);
      });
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
    const strays = only(given, (each) => !(each in arm.properties));
    const read = () => {
      const own = Object.fromEntries([...widgets].map(([each, widget]) => [each, widget.read()]));
      for (const each of Object.keys(implied(own))) own[each] ??= widgets.get(each).shown?.();
      return { ...(field && { [field]: name }), ...only(own, (_, each) => each !== undefined), ...strays };
    };
    return { elements: [...order.shown.map(element), ...(order.folded.length ? [more] : [])], read };
  }

  /** A job shows its own fields and then its name. Any other spec shows its first few, its own before inherited ones. */
  arrange(arm, names, isJob) {
    const own = names.filter((name) => !OF_EVERY_JOB.includes(name));
    own.sort((a, b) => (b === "grid") - (a === "grid")); // Below a whole base, it would be out of sight.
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

  grid(value, path) {
    const grid = new Grid(value, path);
    this.grids.set(path, grid);
    return { elements: [grid.element], read: () => grid.read() };
  }
}
