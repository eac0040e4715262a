// What every page does: local times, buttons that send a request, and a #live part that keeps itself current.

import { NO_ANSWER, address, request } from "./api.js";
import { $, say } from "./dom.js";

const TIME = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
});

function localTimes(within) {
  for (const time of within.querySelectorAll("time")) time.textContent = TIME.format(new Date(time.dateTime));
}

/** Makes `old` like `fresh` and keeps the nodes that remain, with their focus, ticks and scroll. */
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes)
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const ids = new Set([...fresh.children].map((child) => child.id));
  for (const child of [...old.children]) if (child.id && !ids.has(child.id)) child.remove();
  const same = (a, b) => a?.nodeName === b.nodeName && a.id === b.id;
  let next = old.firstChild;
  const dropNext = () => {
    const dropped = next;
    next = next.nextSibling;
    dropped.remove();
  };
  for (const child of [...fresh.childNodes]) {
    const known = child.id && [...old.children].find((each) => same(each, child));
    while (known && next && next !== known) dropNext();
    if (same(next, child)) {
      morph(next, child);
      next = next.nextSibling;
    } else {
      old.insertBefore(child, next);
    }
  }
  while (next) dropNext();
}

export async function refresh() {
  const answer = await fetch(location.href, { headers: { Accept: "text/html" } }).catch(() => null);
  if (!answer || answer.status >= 500) throw new Error(NO_ANSWER);
  const fresh = $("#live", new DOMParser().parseFromString(await answer.text(), "text/html"));
  if (!fresh) return location.reload(); // Signed out, or the job is gone: the new page says which.
  localTimes(fresh);
  morph($("#live"), fresh);
}

async function keepCurrent() {
  let took = 0;
  for (let seconds; (seconds = $("#live")?.dataset.live);) {
    // A page that is costly to make, such as a large sweep's, asks less often.
    await new Promise((resolve) => setTimeout(resolve, Math.max(1000 * seconds, Math.min(4 * took, 10000))));
    if (document.hidden) continue;
    const start = performance.now();
    try {
      await refresh();
      if ($("#notice").textContent === NO_ANSWER) say($("#notice"));
    } catch {
      say($("#notice"), NO_ANSWER);
    }
    took = performance.now() - start;
  }
}

document.addEventListener("click", async ({ target }) => {
  say($("#notice"));
  const action = target.closest("[data-method]")?.dataset;
  if (!action || (action.confirm && !confirm(action.confirm))) return;
  try {
    await request(action.method, action.url, { json: action.json && JSON.parse(action.json) });
    if (action.url === "/sign-in") sessionStorage.clear(); // Drafts are not for the next person.
    if (action.then) location.assign(address(action.then));
    else await refresh();
  } catch (error) {
    say($("#notice"), error.message);
  }
});

document.addEventListener("change", ({ target }) => {
  if (target.form?.hasAttribute("data-on-change")) target.form.requestSubmit();
});

// A page that the browser kept for Back may be that of someone who has signed out since.
addEventListener("pagehide", ({ persisted }) => persisted && document.body.replaceChildren());
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
localTimes(document);
keepCurrent();
