// Keeps a click from reaching a control that its user had no time to see.

import { el } from "./dom.js";

const PAUSE_MS = 500; // The usual limit for a double click.
const timers = new WeakMap();

/** Make a control deaf for a moment, because it has just appeared or moved. Returns it. */
export function armLater(control) {
  control.classList.add("guarded");
  control.ariaDisabled = "true";
  clearTimeout(timers.get(control));
  const arm = () => (control.ariaDisabled = null);
  timers.set(control, setTimeout(arm, PAUSE_MS));
  return control;
}

/** Whenever `container` changes size, the guarded controls in it may have moved. */
export function rearmOnResize(container) {
  const rearm = () => container.querySelectorAll(".guarded").forEach(armLater);
  new ResizeObserver(rearm).observe(container);
}

/** Cover the spot just clicked, so that a second click or tap hits nothing that replaced it. */
function cover({ clientX, clientY }) {
  const patch = el("div.click-cover");
  Object.assign(patch.style, { left: `${clientX}px`, top: `${clientY}px` });
  patch.onmousedown = (event) => event.preventDefault(); // The focus stays where it is.
  patch.onwheel = () => patch.remove();
  document.body.append(patch);
  setTimeout(() => patch.remove(), PAUSE_MS);
}

function screen(click) {
  const control = click.target.closest("button, a, summary");
  const tooSoon = control?.matches(".guarded") && (control.ariaDisabled || click.detail > 1);
  if (tooSoon) {
    click.preventDefault();
    click.stopPropagation();
  } else if (click.detail && (control || click.target.matches(".scrim, dialog"))) {
    cover(click);
  }
}

addEventListener("click", screen, { capture: true });
