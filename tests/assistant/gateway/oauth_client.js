// The official TypeScript MCP client, signing in with OAuth. A browser test drives it line by line.

import { createInterface } from "node:readline";
import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";

const [url, redirectUrl] = process.argv.slice(2);
const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const hear = async () => JSON.parse((await lines.next()).value ?? "null");
const say = (message) => console.log(JSON.stringify(message));

const kept = {};
const authProvider = {
  redirectUrl,
  clientMetadata: { client_name: "TypeScript editor", redirect_uris: [redirectUrl] },
  clientInformation: () => kept.client,
  saveClientInformation: (client) => void (kept.client = client),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => void (kept.tokens = tokens),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
  discoveryState: () => kept.discovery,
  saveDiscoveryState: (discovery) => void (kept.discovery = discovery),
  invalidateCredentials: (what) => void delete kept[what],
  redirectToAuthorization: (open) => say({ open }),
};

async function call(order) {
  const client = new Client({ name: "test", version: "1" });
  const transport = new StreamableHTTPClientTransport(new URL(url), { authProvider });
  try {
    await client.connect(transport);
    return await client.callTool({ name: order.name, arguments: order.arguments });
  } catch (error) {
    if (!(error instanceof UnauthorizedError)) throw error;
    await transport.finishAuth(new URL(await hear()).searchParams);
    return await call(order);
  } finally {
    await client.close();
  }
}

for (let order; (order = await hear()); ) {
  if (order.expired) kept.tokens.access_token = "expired";
  const { content } = await call(order);
  say({ text: content[0].text, refresh_token: kept.tokens.refresh_token });
}
