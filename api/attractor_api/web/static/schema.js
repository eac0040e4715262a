// Reading a JSON schema: what a field can hold, and typed text as such a value.

export const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

export class Schema {
  constructor(root) {
    this.root = root;
  }

  /** The alternatives that a field allows, with references followed and unions flattened. */
  arms(field) {
    if (field.$ref) return this.arms(this.root.$defs[field.$ref.split("/").pop()]);
    const union = field.anyOf ?? field.oneOf;
    return union ? union.flatMap((arm) => this.arms(arm)) : [field];
  }
}

/** The [field, value] that selects this class of spec, such as ["type", "svm"]. */
export function tag(arm) {
  const field = ["kind", "type"].find((name) => arm.properties?.[name]?.const !== undefined);
  return field && [field, arm.properties[field].const];
}

export const literals = (arm) =>
  arm.enum ?? ("const" in arm ? [arm.const] : arm.type === "boolean" ? [true, false] : []);

/** For a map from dotted fields to lists of values, as a sweep's grid is. */
export function isGrid(arm) {
  const values = arm.additionalProperties ?? Object.values(arm.patternProperties ?? {})[0];
  return arm.type === "object" && values?.type === "array";
}

function loose(text) {
  if (/^[-+]?(\.\d+|\d+\.)(e[-+]?\d+)?$/i.test(text)) return Number(text);
  try {
    return JSON.parse(text);
  } catch {
    return text; // If text is not allowed here, the service says so.
  }
}

function list(text) {
  const whole = loose(text.startsWith("[") ? text : `[${text}]`);
  if (Array.isArray(whole)) return whole;
  const items = text.replace(/^\[|\]$/g, "").split(",");
  return items
    .map((item) => item.trim())
    .filter(Boolean)
    .map(loose);
}

/** Typed text as the value that these arms take: 10, "auto", or the list in "1, 2, 3". */
export function parse(text, arms) {
  const types = new Set(arms.map((arm) => arm.type));
  const nullable = types.delete("null");
  if (types.size === 1 && types.has("string")) return text;
  if (nullable && text === "null") return null;
  const listed = types.has("array") && (types.size === 1 || /^\[|,/.test(text));
  return listed ? list(text) : loose(text);
}

/** The text that `parse` would read as this value. */
export function format(value, arms) {
  if (value == null) return "";
  const word = (item) => (typeof item === "string" && loose(item) === item ? item : JSON.stringify(item));
  const text =
    typeof value === "string" ? value : Array.isArray(value) ? value.map(word).join(", ") : word(value);
  return text && JSON.stringify(parse(text, arms)) === JSON.stringify(value) ? text : JSON.stringify(value);
}
