// The contents of files that are attached but not yet sent, kept in the browser across a reload.

import { $, number } from "./dom.js";
import { newKey } from "./stream.js";

const KEPT_MS = 24 * 3600_000; // A tab that is closed can't delete its own.
const { mostFiles, mostFileBytes, mostBytes } = $("app").dataset;
const picked = new Map(); // By id: those attached since the page was loaded.

const resultOf = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

const opening = indexedDB.open("unsent");
opening.onupgradeneeded = () => opening.result.createObjectStore("files");
const database = resultOf(opening);

/** Make one request of the store. If it fails, the file is named as unreadable when it is sent. */
function stored(ask) {
  const store = (opened) => opened.transaction("files", "readwrite").objectStore("files");
  return database.then((opened) => resultOf(ask(store(opened)))).catch(console.warn);
}

/** Keep a file's contents, and return the `{id, name, size}` by which a draft refers to it. */
export function keepFile(file) {
  const id = `${Date.now()}-${newKey()}`;
  picked.set(id, file);
  if (file.size <= mostFileBytes) stored((store) => store.put(file, id));
  return { id, name: file.name, size: file.size };
}

export function forgetFile({ id }) {
  picked.delete(id);
  stored((store) => store.delete(id));
}

/** The files' contents. Throws an error with a line for each reason why they can't be sent. */
export async function filesToSend(files) {
  const contents = await Promise.all(files.map(({ id }) => picked.get(id) ?? stored((store) => store.get(id))));
  const problems = await Promise.all(files.map((file, at) => problemWith(file, contents[at])));
  const total = files.reduce((sum, { size }) => sum + (size > mostFileBytes ? 0 : size), 0);
  if (files.length > mostFiles) problems.push(`Attach at most ${mostFiles} files at once.`);
  if (total > mostBytes) problems.push(`Together the files are over ${megabytes(mostBytes)}. Send fewer at once.`);
  if (problems.some(Boolean)) throw new Error(problems.filter(Boolean).join("\n"));
  return contents;
}

const megabytes = (bytes) => `${number(bytes / 1e6)} MB`;

/** The server can't name these: it reads no request that is too large, and a browser sends no changed file. */
async function problemWith({ name, size }, content) {
  if (size > mostFileBytes) return `${name} can't be used. It is larger than the limit of ${megabytes(mostFileBytes)}.`;
  try {
    await content.slice(0, 1).arrayBuffer();
  } catch {
    return `${name} has changed or can't be read. Remove it, then attach it again.`;
  }
}

stored((store) => store.delete(IDBKeyRange.upperBound(String(Date.now() - KEPT_MS))));
