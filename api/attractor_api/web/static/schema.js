// Reading a JSON schema: what a field can hold.

export const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

export class Schema {
  constructor(root) {
    this.root = root;
  }

  /** The alternatives that a field allows, with references followed and unions flattened. */
  arms(field) {
    if (field.$ref) return this.arms(this.root.$defs[field.$ref.split("/").pop()]);
    const union = field.anyOf ?? field.oneOf;
    if (union) return union.flatMap((arm) => this.arms(arm));
    const items = field.items ?? field.prefixItems?.[0];
    return [items ? { ...field, itemArms: this.arms(items) } : field];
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
