// Requests to the API, and their failures in words that can be shown.

import { $ } from "./dom.js";
import { clearProblem } from "./problem.js";

// A stream has a heartbeat every 10 s, so a connection that is silent for this long is dead.
export const SILENCE_MS = 25_000;

/** An error after which the request may or may not have taken effect. */
export function connectionError(message = "The server can't be reached. Check your connection.") {
  return Object.assign(new Error(message), { uncertain: true });
}

/** Whether the same request may succeed later. */
export const isPassing = (error) => error.uncertain || error.status === 429;

/** The milliseconds to wait before trying again, after this many earlier failures. */
export const pauseAfter = (failures) => Math.min(250 * 2 ** failures, 5000);

/** Resolves to the response, or throws an Error with the `status` that the server refused with. */
export async function request(method, url, { body, signal, headers, wait = SILENCE_MS } = {}) {
  // The server refuses a tab whose user is no longer the one who is signed in.
  headers = { ...headers, "X-Toolcrib-User": $("app").dataset.user };
  // From the cookie, which stays current when its user signs in again in another tab.
  const token = document.cookie.match(/(?:^|; )csrftoken=([^;]*)/)?.[1];
  if (method !== "GET") headers["X-CSRFToken"] = token;
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const silence = new AbortController();
  const timer = setTimeout(() => silence.abort(), wait);
  const either = signal ? AbortSignal.any([signal, silence.signal]) : silence.signal;
  const about = `${method} ${url.split("?")[0]}`; // Its error is shown until it succeeds.
  try {
    const response = await fetch(url, { method, body, headers, signal: either }).catch(lost(signal));
    if (!response.ok) throw await refusal(response);
    clearProblem(about, "session");
    return response;
  } catch (error) {
    error.about ??= about;
    throw error;
  } finally {
    clearTimeout(timer);
  }
}

export async function json(method, url, options) {
  const value = await (await request(method, url, options)).json().catch(lost(options?.signal));
  options?.signal?.throwIfAborted();
  return value;
}

const lost = (signal) => () => {
  signal?.throwIfAborted();
  throw connectionError();
};

async function refusal(response) {
  const { status } = response;
  const { detail, errors } = await response.json().catch(() => ({}));
  // A 400's `detail` names the API's fields, which mean nothing on the page.
  const said = errors ? sentencesIn(errors).join("\n") : detail;
  // A proxy's refusals have no `detail`.
  const advice = status === 413 ? "The request is too large. Send less at once." : "Try again in a moment.";
  const error = new Error(said ?? `The server answered ${status}. ${advice}`);
  if (status === 401) {
    const next = encodeURIComponent(location.pathname + location.search);
    error.message = "You have been signed out.";
    error.link = { label: "Sign in", href: `/accounts/login/?next=${next}` };
  }
  if (status === 412) error.link = { label: "Continue as them", href: "/" };
  if (error.link) error.about = "session";
  return Object.assign(error, { status, uncertain: status >= 500 });
}

const sentencesIn = (errors) =>
  typeof errors === "string" ? [errors] : Object.values(errors).flatMap(sentencesIn);
