// Uses Toolcrib through the official TypeScript client, and prints what it was told.

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const { SITE, TOKEN, OWNERS_TOKEN, MODE } = process.env;
const bearer = (token) => ({ Authorization: `Bearer ${token}` });

const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode: MODE } });
const requestInit = { headers: bearer(TOKEN) };
await client.connect(new StreamableHTTPClientTransport(new URL("/mcp", SITE), { requestInit }));
const use = (name, args) => client.callTool({ name, arguments: args });

const { tools } = await client.listTools();
const read = await use("call_tool", { name: "find_invoices", arguments: { client: "Acme" } });
const write = await use("call_tool", { name: "send_mail", arguments: { to: "kim", body: "Hi" } });
const { id } = write.structuredContent;
const approval = await fetch(new URL(`/api/approvals/${id}/`, SITE), {
  method: "POST",
  headers: { ...bearer(OWNERS_TOKEN), "Content-Type": "application/json" },
  body: JSON.stringify({ approve: true }),
});
await approval.text();
const outcome = await use("call_result", { id });

const revision = client.getNegotiatedProtocolVersion();
console.log(JSON.stringify({ revision, tools: tools.map((tool) => tool.name), read, outcome }));
await client.close();
