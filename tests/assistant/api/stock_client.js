// Talks to /api/ag-ui/ with the real client, which throws on any stream that breaks the protocol.
import { HttpAgent } from "@ag-ui/client";

const agent = new HttpAgent({
  url: `${process.env.URL}/api/ag-ui/`,
  headers: { Authorization: `Bearer ${process.env.TOKEN}` },
  threadId: "a thread of the client's own",
});

agent.addMessage({ id: "1", role: "user", content: "Mail Kim and Lee" });
await agent.runAgent();
const [first, second] = agent.pendingInterrupts;
const edit = { approved: true, editedArgs: { to: "kim@example.org", body: "Edited" } };
await agent.runAgent({
  resume: [
    { interruptId: first.id, status: "resolved", payload: edit },
    { interruptId: second.id, status: "cancelled" },
  ],
});
agent.addMessage({ id: "2", role: "user", content: "Thanks" });
await agent.runAgent();
console.log(JSON.stringify(agent.messages));
