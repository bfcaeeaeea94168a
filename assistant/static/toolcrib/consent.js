// Keeps a click that was meant for the previous page, or another window, from allowing a client.

import { armLater } from "./clicks.js";

const allow = document.querySelector("[name=allow]");
armLater(allow);
document.addEventListener("visibilitychange", () => armLater(allow));
