// The forms that make users, links and tokens. Their secrets are shown once, and no page holds them.

import { address, read } from "./api.js";
import { $, el, say } from "./dom.js";
import { refresh } from "./page.js";

const ONCE = "Copy this now. It cannot be shown again.";

function show(...parts) {
  $("#made").replaceChildren(...parts);
  $("#made").hidden = false;
  $("#made").scrollIntoView({ block: "nearest" });
  return refresh();
}

/** As in the service's own tables, an apostrophe keeps a spreadsheet from running text as a formula. */
const cell = (text) => `"${(text ?? "").replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;

function showLinks(users, ...notes) {
  const columns = ["name", "full_name", "email", "link", "token"];
  const rows = [columns, ...users.map((user) => columns.map((column) => user[column]))];
  const table = new Blob([`\ufeff${rows.map((row) => row.map(cell).join(",")).join("\r\n")}\r\n`]);
  const save = el(
    "a",
    { class: "button", download: "links.csv", href: URL.createObjectURL(table) },
    "Save as CSV",
  );
  const lines = users.map((user) => `${user.name}  ${user.link}`).join("\n");
  const links = [
    el("p", {}, `Each link signs one browser in, within 14 days. ${ONCE}`),
    el("pre", { tabindex: 0 }, lines),
    save,
  ];
  return show(...notes.map((note) => el("p", {}, note)), ...(users.length ? links : []));
}

function onSubmit(selector, send) {
  const form = $(selector);
  form?.addEventListener("submit", async (event) => {
    event.preventDefault();
    say($(".error", form));
    try {
      await send(Object.fromEntries(new FormData(form)));
      form.reset();
    } catch (error) {
      say($(".error", form), error.message);
    }
  });
}

onSubmit("#add-user", async (json) => showLinks([await read("POST", "/v1/users", { json })]));

onSubmit("#add-roster", async ({ roster, column }) => {
  const query = column ? `?${new URLSearchParams({ column })}` : "";
  const { added, existing, notes } = await read("POST", `/v1/roster${query}`, { body: roster });
  await showLinks(added, `New users: ${added.length}. Already here: ${existing.length}.`, ...notes);
});

onSubmit("#add-token", async (json) => {
  const { token } = await read("POST", "/v1/me/tokens", { json });
  const lines = `export ATTRACTOR_URL=${address("/").slice(0, -1)}\nexport ATTRACTOR_TOKEN=${token}`;
  await show(el("p", {}, ONCE), el("pre", { tabindex: 0 }, lines));
});

document.addEventListener("click", async ({ target }) => {
  const path = target.closest("[data-link]")?.dataset.link;
  try {
    if (path) await showLinks([await read("POST", path)]);
  } catch (error) {
    say($("#notice"), error.message);
  }
});
