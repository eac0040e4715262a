// A page is on screen before its modules have run, and on a slow line for seconds. This script is no module, so it
// runs before anything is shown. It holds what the user does meanwhile, and repeats that once the modules listen.
{
  const held = []; // Functions, each of which repeats an action.
  const loading = new AbortController();
  const hold = (type, listener) =>
    addEventListener(type, listener, { capture: true, signal: loading.signal });

  for (const type of ["input", "change"]) {
    hold(type, ({ target }) => {
      // A module may reset the control as it starts. Nothing resets chosen files.
      const state = target.type === "file" ? {} : { value: target.value, checked: target.checked };
      held.push(() => Object.assign(target, state).dispatchEvent(new Event(type, { bubbles: true })));
    });
  }

  // Enter in a field clicks its form's button too. A link waits only if leaving would lose something.
  const pressed = new Set();
  hold("click", (event) => {
    const control = event.target.closest(held.length ? "button, a" : "button");
    if (!control) return;
    event.preventDefault();
    event.stopPropagation();
    if (!pressed.has(control)) held.push(() => control.click());
    pressed.add(control);
  });

  document.addEventListener("DOMContentLoaded", () => {
    loading.abort();
    for (const repeat of held) repeat();
  });

  // Files that are dropped anywhere go to the page's form, where the browser would open them instead.
  const input = () => document.querySelector("#field-file");
  const isStray = ({ target, dataTransfer }) =>
    input() && dataTransfer.types.includes("Files") && !target.matches("[type=file]");
  addEventListener("dragover", (event) => isStray(event) && event.preventDefault());
  addEventListener("drop", (event) => {
    if (!isStray(event)) return;
    event.preventDefault();
    input().files = event.dataTransfer.files;
    input().dispatchEvent(new Event("change", { bubbles: true }));
    input().focus();
  });
}
