"""A strict OAuth authorization server, and the check that it puts in front of the MCP server."""

import asyncio
import base64
import hashlib
import secrets
from urllib.parse import parse_qsl, urlencode

from starlette.responses import JSONResponse, RedirectResponse, Response


async def _form(request):
    form = dict(parse_qsl((await request.body()).decode()))
    if basic := request.headers.get("Authorization", "").removeprefix("Basic "):
        form["client_id"], form["client_secret"] = base64.b64decode(basic).decode().split(":")
    return form


class Authorizer:
    def __init__(self, server):
        self.server, server.front = server, self
        self.person = "alice"  # Who is signed in here. None declines.
        self.registers = True
        self.metadata = {}  # What else it says of itself.
        self.clients = {"by-hand": "client-secret"}
        self.codes, self.access, self.refresh = {}, {}, {}
        self.refreshes = 0
        self.callers = []  # Whose token each MCP request carried.

    async def __call__(self, request):
        origin = self.server.origin
        match request.url.path:
            case "/resource":
                about = {"resource": self.server.url, "authorization_servers": [origin]}
                return JSONResponse(about | {"scopes_supported": ["mail"]})
            case "/.well-known/oauth-authorization-server":
                names = {"authorization": "authorize", "token": "token", "revocation": "revoke"}
                names |= {"registration": "register"} if self.registers else {}
                about = {f"{name}_endpoint": f"{origin}/{path}" for name, path in names.items()}
                about |= {"issuer": origin, "code_challenge_methods_supported": ["S256"]}
                return JSONResponse(about | self.metadata)
            case "/register":
                self.clients[client := secrets.token_hex()] = None
                return JSONResponse(await request.json() | {"client_id": client}, 201)
            case "/authorize":
                return self._authorize(dict(request.query_params))
            case "/token":
                return await self._token(await _form(request))
            case "/revoke":
                self.refresh.pop((await _form(request))["token"], None)
                return Response()
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if token in self.access:
            self.callers.append(self.access[token])
            return None
        challenge = f'Bearer resource_metadata="{origin}/resource"'
        return Response(status_code=401, headers={"WWW-Authenticate": challenge})

    def _authorize(self, asked):
        assert (asked["resource"], asked["scope"]) == (self.server.url, "mail")
        self.codes[code := secrets.token_hex()] = asked | {"person": self.person}
        outcome = {"code": code} if self.person else {"error": "access_denied"}
        query = urlencode(outcome | {"state": asked["state"], "iss": self.server.origin})
        return RedirectResponse(f"{asked['redirect_uri']}?{query}")

    async def _token(self, form):
        if self.clients[form["client_id"]] != form.get("client_secret"):
            return JSONResponse({"error": "invalid_client"}, 401)
        assert form["resource"] == self.server.url
        if form["grant_type"] == "refresh_token":
            self.refreshes += 1
            person = self.refresh.pop(form["refresh_token"], None)  # Each works once.
            await asyncio.sleep(0.1)  # Room for a second worker to get it wrong.
        else:
            asked = self.codes.pop(form["code"])
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            assert base64.urlsafe_b64encode(digest).decode().rstrip("=") == asked["code_challenge"]
            assert form["redirect_uri"] == asked["redirect_uri"]
            person = asked["person"]
        if person is None:
            return JSONResponse({"error": "invalid_grant"}, 400)
        access, refresh = secrets.token_hex(), secrets.token_hex()
        self.access[access] = self.refresh[refresh] = person
        grant = {"access_token": access, "refresh_token": refresh, "token_type": "Bearer"}
        return JSONResponse(grant | {"expires_in": 3600})
