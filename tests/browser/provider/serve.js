// Usage: node serve.js PORT REDIRECT_URI PEOPLE.json
// The file maps each login name to that person's claims, and is read at every sign-in.

import { readFileSync } from "node:fs";
import Provider from "oidc-provider";

const [port, redirect, people] = process.argv.slice(2);

const provider = new Provider(`http://localhost:${port}`, {
  clients: [{ client_id: "toolcrib", client_secret: "hush", redirect_uris: [redirect] }],
  pkce: { required: () => true },
  claims: { openid: ["sub"], profile: ["preferred_username", "realm_access"], email: ["email"] },
  findAccount: (context, name) => ({
    accountId: name,
    claims: () => ({ sub: name, preferred_username: name, ...JSON.parse(readFileSync(people))[name] }),
  }),
});

// Its own sign-in pages would fetch a web font.
provider.use(async (context, next) => {
  await next();
  if (typeof context.body === "string") context.body = context.body.replace(/@import url\(.*?\);/, "");
});

provider.listen(port, "127.0.0.1");
