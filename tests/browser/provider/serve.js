// Usage: node serve.js PORT REDIRECT_URI PEOPLE.json
// The file maps each login name to that person's claims, and is read at every request.
// Someone who is not in it is disabled.

import { readFileSync } from "node:fs";
import Provider, { errors } from "oidc-provider";

const [port, redirect, people] = process.argv.slice(2);
const EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange";
const ACCESS_TOKEN = "urn:ietf:params:oauth:token-type:access_token";

const claimsOf = (name) => JSON.parse(readFileSync(people))[name];

const provider = new Provider(`http://localhost:${port}`, {
  clients: [
    {
      client_id: "toolcrib",
      client_secret: "hush",
      redirect_uris: [redirect],
      grant_types: ["authorization_code", "refresh_token", EXCHANGE],
    },
  ],
  pkce: { required: () => true },
  rotateRefreshToken: true, // Using one twice then revokes the whole grant.
  features: { introspection: { enabled: true } },
  claims: { openid: ["sub"], profile: ["preferred_username", "realm_access"], email: ["email"] },
  findAccount: (context, name) =>
    claimsOf(name) && { accountId: name, claims: () => ({ sub: name, preferred_username: name, ...claimsOf(name) }) },
});

// The library leaves RFC 8693 to its user. It authenticates the client, and keeps the tokens.
async function exchange(context) {
  const { params, client } = context.oidc;
  const given = params.subject_token_type === ACCESS_TOKEN && (await provider.AccessToken.find(params.subject_token));
  if (!given || !claimsOf(given.accountId)) throw new errors.InvalidRequest("invalid subject_token");
  if (params.audience !== "desk-api") throw new errors.InvalidTarget();
  const { accountId, grantId } = given;
  const token = new provider.AccessToken({ accountId, grantId, client, scope: params.scope, aud: params.audience });
  context.body = {
    access_token: await token.save(),
    issued_token_type: ACCESS_TOKEN,
    token_type: "Bearer",
    expires_in: token.expiration,
  };
}
provider.registerGrantType(EXCHANGE, exchange, ["subject_token", "subject_token_type", "audience", "scope"]);

// Its own sign-in pages would fetch a web font.
provider.use(async (context, next) => {
  await next();
  if (typeof context.body === "string") context.body = context.body.replace(/@import url\(.*?\);/, "");
});

provider.listen(port, "127.0.0.1");
