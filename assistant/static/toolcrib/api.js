// Requests to the API, and a turn's event stream.

import { report, sleep } from "./dom.js";

/** Resolves to the response, or throws an Error whose message can be shown as it is. */
export async function request(method, url, { body, signal, headers = {} } = {}) {
  // From the cookie, which stays current when its user signs in again in another tab.
  const token = document.cookie.match(/(?:^|; )csrftoken=([^;]*)/)?.[1];
  if (method !== "GET") headers["X-CSRFToken"] = token;
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const response = await fetch(url, { method, body, signal, headers }).catch((error) => {
    if (signal?.aborted) throw error;
    throw new Error("The server can't be reached. Check your connection, then try again.");
  });
  if (response.ok) return response;
  const { status } = response;
  const signedOut = status === 401;
  const { detail, errors } = await response.json().catch(() => ({}));
  const message = signedOut ? "You have been signed out." : (errors?.arguments?.[0] ?? detail);
  const error = new Error(message ?? `The server answered ${status}. Try again in a moment.`);
  throw Object.assign(error, { status, signedOut });
}

export async function json(method, url, options) {
  return (await request(method, url, options)).json();
}

/** Yields a turn's events to the last, going on from where it was whenever the stream drops. */
export async function* turnEvents({ turnId, response, signal }) {
  let lastId;
  for (let failures = 0; ; failures++) {
    try {
      const headers = lastId ? { "Last-Event-ID": lastId } : {};
      response ??= await request("GET", `/api/turns/${turnId}/events/`, { signal, headers });
      if (failures > 1) report();
      for await (const { id, event } of serverSentEvents(response)) {
        signal.throwIfAborted();
        failures = 0;
        lastId = id ?? lastId;
        turnId ??= event.runId;
        yield event;
        if (event.type === "RUN_FINISHED" || event.type === "RUN_ERROR") return;
      }
    } catch (error) {
      if (signal.aborted || error.status < 500) throw error;
    }
    if (!turnId) throw new Error("The connection dropped. Reload to see if your message arrived.");
    if (failures) report(new Error("The connection dropped. Reconnecting…"));
    response = null;
    await sleep(Math.min(250 * 2 ** failures, 5000));
  }
}

async function* serverSentEvents(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  let id;
  let data;
  for (let chunk; !(chunk = await reader.read()).done;) {
    const lines = chunk.value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    for (const line of lines) {
      if (line.startsWith("id:")) id = line.slice(3).trim();
      else if (line.startsWith("data:")) data = line.slice(5);
      else if (!line && data) {
        yield { id, event: JSON.parse(data) };
        data = null;
      }
    }
  }
}
