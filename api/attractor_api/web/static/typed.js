// Typed text as the value that a field takes, and back. Text that could mean two things is questioned.

class Question extends Error {}

const GROUPED = /^[-+]?[1-9]\d{0,2}([,. _'’])\d{3}(\1\d{3})*$/; // 1,797 or 60 000.
const DECIMAL = /^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$/i;
const COMMA_AND_POINT = /^[-+]?[1-9]\d{0,2}(,\d{3})+\.\d+$/;

const typesOf = (arms) => new Set(arms.map((arm) => arm.type).filter((type) => type !== "null"));
const isWhole = (types) => types.has("integer") && !types.has("number");

function number(text, types) {
  const percent = text.match(/^(.*?)\s*%$/);
  if (percent && !isWhole(types)) {
    const share = number(percent[1], types);
    return share === undefined ? share : Number((share / 100).toPrecision(15));
  }
  if (COMMA_AND_POINT.test(text)) return Number(text.replaceAll(",", ""));
  const mark = text.match(GROUPED)?.[1];
  const [joined, decimal] = [Number(text.replaceAll(mark, "")), Number(text.replace(",", "."))];
  if (mark && (isWhole(types) || Number.isNaN(decimal))) return joined;
  if (mark === ",") throw new Question(`Is \`${text}\` ${joined} or ${decimal}? Type it in that way.`);
  if (!DECIMAL.test(text) || !Number.isFinite(decimal)) return undefined;
  if (/^\d+$/.test(text) && !Number.isSafeInteger(decimal))
    throw new Question(`A browser would round \`${text}\`. Type a number of up to 15 digits.`);
  return decimal;
}

/** If the result is not allowed here, the service says so. */
function single(text, types) {
  if (types.size === 1 && types.has("string") && !text.startsWith('"')) return text;
  const isLabel = types.has("string") && /^0\d/.test(text); // As the class "007" is.
  const amount = isLabel ? undefined : number(text.replaceAll("−", "-"), types);
  if (amount !== undefined) return amount;
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** Commas with a space, or semicolons, leave any bare comma to the numbers: "0,5; 1,5" and "1,000, 2,000". */
function list(text, types) {
  if (/["[{]/.test(text)) {
    const whole = single(text.startsWith("[") ? text : `[${text}]`, new Set());
    if (Array.isArray(whole)) return whole;
  }
  const isNumeric = /^[-−+\d.,;%e _'’]+$/i.test(text);
  const separator = [/;/, /,\s/].find((each) => isNumeric && each.test(text));
  const items = text
    .replace(/^\[|\]$/g, "")
    .split(separator ?? (isNumeric ? /[,\s]/ : ","))
    .map((item) => item.trim())
    .filter(Boolean);
  const isOneNumber = GROUPED.test(text) || (!isWhole(types) && /^[-+]?\d+,\d+$/.test(text));
  if (isOneNumber && !separator && items.length > 1) {
    const one =
      GROUPED.test(text) && !text.startsWith("0") ? text.replace(/[, ]/g, "") : text.replace(",", ".");
    throw new Question(`Is this one number or a list? Type \`${one}\` or \`${items.join(", ")}\`.`);
  }
  // "1, 2,3" has one space too few.
  const isPart = (item) => isWhole(types) && !GROUPED.test(item);
  return items.flatMap((item) => (isPart(item) ? item.split(",") : item)).map((item) => single(item, types));
}

function read(text, arms) {
  const types = typesOf(arms);
  if (types.size === 1 && types.has("string")) return text;
  if (text === "null" && arms.some((arm) => arm.type === "null")) return null;
  const array = arms.find((arm) => arm.type === "array");
  if (array && (types.size === 1 || /^\[|[,;\s]/.test(text)))
    return list(text, typesOf(array.itemArms ?? []));
  return single(text, types);
}

/** The `value` that these arms take, or else the text itself with a `question` about it. */
export function parse(text, arms) {
  try {
    return { value: read(text, arms) };
  } catch (error) {
    if (!(error instanceof Question)) throw error;
    return { value: text, question: error.message };
  }
}

/** The text that `parse` would read as this value. */
export function format(value, arms) {
  if (value == null) return "";
  const isPlain = (item) => typeof item === "string" && parse(item, []).value === item;
  const word = (item) => (isPlain(item) ? item : JSON.stringify(item));
  const text =
    typeof value === "string" ? value : Array.isArray(value) ? value.map(word).join(", ") : word(value);
  const json = JSON.stringify(value);
  return text && JSON.stringify(parse(text, arms).value) === json ? text : json;
}

/** Makes an input give its value, and hold any question as its validation message. */
export function valueOf(input, arms) {
  const text = input.value.trim();
  const { value, question = "" } = text ? parse(text, arms) : {};
  input.setCustomValidity(question);
  return value;
}
