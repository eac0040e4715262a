// Elements are built from nodes and never from markup, so a user's text stays text.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat().filter((child) => child != null && child !== false));
  return element;
}

export const el = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const $ = (selector, within = document) => within.querySelector(selector);

/** What the server put in the page for its script. */
export const setup = (page = document) => JSON.parse($("#setup", page).textContent);

/** Text in which `backticks` mark code. */
export const prose = (text) =>
  text.split("`").map((part, index) => (index % 2 ? el("code", {}, part) : part));

/** Shows a message in an element, or hides the element if there is none. */
export function say(element, message) {
  element.replaceChildren(...prose(message ?? ""));
  element.hidden = !message;
}

export const errorLine = (path) => el("p", { class: "error", id: `error-${path}`, hidden: true });

/** What this tab keeps through Back and a reload, until its user signs out. */
export const kept = {
  get: (name) => JSON.parse(sessionStorage.getItem(name)),
  set: (name, value) => sessionStorage.setItem(name, JSON.stringify(value)),
  remove: (name) => sessionStorage.removeItem(name),
};
