// Sends a form once, however often its button is clicked. A second click would make the browser
// drop the first answer, with the session or the secret that it carries.

const PATIENCE_MS = 10_000; // After that, someone whose request hangs may try again.
let sentAt = new WeakMap();

addEventListener("submit", (event) => {
  const form = event.target;
  if (event.defaultPrevented || form.getAttribute("method") !== "post") return;
  if (event.timeStamp - sentAt.get(form) < PATIENCE_MS) event.preventDefault();
  else sentAt.set(form, event.timeStamp);
});

addEventListener("pageshow", () => (sentAt = new WeakMap()));
