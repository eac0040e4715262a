import { address, request } from "./api.js";
import { $, say } from "./dom.js";

const EXPIRED =
  "This link has expired, was used before, or belongs to another service. Paste a token, or ask the " +
  "administrator for a new link. `attractor token --link` prints the administrator's own.";

/** The page that was asked for, provided that it is one of this service's. */
function destination() {
  const root = address("/");
  const wanted = URL.parse(new URLSearchParams(location.search).get("next") ?? root, root);
  return wanted?.href.startsWith(root) ? wanted.href : root;
}

async function signIn(secret, ifRefused) {
  try {
    await request("POST", "/sign-in", { json: { secret } });
    location.replace(destination());
  } catch (error) {
    say($("#refusal"), (error.status === 401 && ifRefused) || error.message);
    $("#token").setAttribute("aria-invalid", !ifRefused);
  }
}

function followLink() {
  const ticket = new URLSearchParams(location.hash.slice(1)).get("ticket");
  history.replaceState(null, "", location.pathname + location.search);
  if (ticket) signIn(ticket, EXPIRED);
}

$("#sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn($("#token").value);
});
if ($("#provider")) $("#provider").search = location.search;
addEventListener("hashchange", followLink);
followLink();
