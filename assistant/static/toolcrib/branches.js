// Reading a stored conversation's tree of messages. Its `messages` are the current branch.

/** The turns to draw: the branch's own, any that runs, and a last one that added nothing to it. */
export function turnsOnBranch({ turns, messages }, liveId) {
  const own = new Set(messages.map((message) => message.turn));
  const cameToNothing = (turn) =>
    turn === turns.at(-1) && (turn.replaces ?? turn.after) === messages.at(-1)?.id;
  const isLive = (turn) => turn.id === liveId || turn.state === "running";
  return turns.filter((turn) => own.has(turn.id) || isLive(turn) || cameToNothing(turn));
}

/** The id of the message that ends a turn's answer, or the answer that it failed to replace. */
export function answerOf({ turns, messages }, turnId) {
  const own = messages.findLast((message) => message.turn === turnId);
  if (own) return own.id;
  const { after } = turns.find((turn) => turn.id === turnId);
  const next = messages.find((message) => message.parent === after);
  return next?.role === "assistant" && !next.calls.length ? next.id : after;
}

/** The latest of the messages that has the word in its text or in a file's name. */
export function lastWith(messages, word) {
  const has = (text) => text.toLowerCase().includes(word.toLowerCase());
  return messages.findLast((m) => has(m.text) || filesOf(m).some(({ name }) => has(name)));
}

/** The files that a message brought into its conversation. */
export const filesOf = (message) => [...message.attachments, ...message.calls.flatMap(filesFrom)];

/** What was stored of a call's answer, and of those of the calls that its code made. */
export const filesFrom = (call) =>
  [...call.calls, call].flatMap(({ files, whole_result }) => files.concat(whole_result ?? []));
