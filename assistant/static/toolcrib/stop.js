// Stopping a turn. The request is made until the server answers it, across a reload too.

import { isPassing, pauseAfter, request } from "./api.js";
import { $, sleep } from "./dom.js";

const STORED = `stopping:${$("app").dataset.user}`;
const unheard = new Set(JSON.parse(sessionStorage.getItem(STORED)));
const save = () => sessionStorage.setItem(STORED, JSON.stringify([...unheard]));

/** Resolves once the server has heard. `delayed(error)` is called each time that it can't be reached. */
export async function stopTurn(id, delayed) {
  unheard.add(id);
  save();
  for (let failures = 0; unheard.has(id); failures++) {
    try {
      await request("POST", `/api/turns/${id}/cancel/`);
      break;
    } catch (error) {
      if (error.status === 404) break;
      if (!isPassing(error)) throw error; // Such as being signed out. The next page will ask again.
      delayed?.(error);
      await sleep(pauseAfter(failures));
    }
  }
  unheard.delete(id);
  save();
}

for (const id of unheard) stopTurn(id);
