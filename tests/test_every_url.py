"""Every URL, with the ids of Alice's real objects, met by people who have no business there.

A URL is taken to be closed unless it is listed here, so a new one is covered once it is routed.
"""

import re

import pytest
from django.apps import apps
from django.contrib.auth.models import Group
from django.test import Client
from django.urls import URLResolver, get_resolver

from assistant.accounts.users import add_user
from assistant.models import Attachment, ConnectedModel, Destination, SystemPrompt
from assistant.routines import editing
from assistant.sharing import shares
from tests.assistant.admin.helpers import browser_of, staff_with
from tests.support.chat import eventually
from tests.support.rows import logged_call
from tools.models import Allowance, Assistant, Budget, Call, Credential, Rule, Tool

PRIVATE = "zebra-crossing"
PUBLIC = {
    ".well-known/oauth-authorization-server",
    ".well-known/oauth-protected-resource",
    ".well-known/oauth-protected-resource/mcp",
    ".well-known/oauth-protected-resource/mcp/",
    "accounts/login/",
    "accounts/logout/",
    "api/docs/",
    "api/schema/",
    "healthz",
    "livez",
    "oauth/register/",
    "oauth/revoke/",
    "oauth/token/",
}
# These serve whoever is signed in with what is their own. The chat page is an empty shell.
OWN = {
    "",
    "accounts/notes/",
    "accounts/password/change/",
    "accounts/password/set/",
    "accounts/tokens/",
    "api/ag-ui/",
    "api/allowances/",
    "api/allowances/preview/",
    "api/approvals/",
    "api/bring-back/",
    "api/turns/",
    "api/undo/",
    "api/approvals/summary/",
    "api/conversations/",
    "api/conversations/attachments/",
    "api/me/",
    "api/notices/",
    "api/routines/",
    "api/routines/times/",
    "api/tokens/",
    "api/tools/",
    "approvals/",
    "c/<uuid:conversation_id>/",
    "connections/",
    "oauth/authorize/",
    "routines/",
    "shared/<uuid:share_id>/",
}
STAFF = {
    "admin/",
    "admin/jsi18n/",
    "admin/login/",
    "admin/logout/",
    "admin/password_change/",
    "admin/password_change/done/",
}
# Met with made-up values, so not even their rightful visitor finds anything.
NOTHING_THERE = re.compile(
    r"/link/<|<slug:provider_id>|/callback/|client\.json|admin/r/|\(\?P<url>"
)
REFUSALS = (401, 403, 404, 405)
# What would take effect, if a view did let it through.
FORM = {"post": "yes", "approve": "1", "grant": "1", "name": "x", "token": "t", "text": "Hi"}


def routes(patterns=None, prefix=""):
    for entry in patterns or get_resolver().url_patterns:
        if isinstance(entry, URLResolver):
            yield from routes(entry.url_patterns, prefix + str(entry.pattern))
        else:
            yield prefix + str(entry.pattern)


@pytest.fixture
def urls(alice, model):
    """Each route's address. One whose parameter is not known here fails every test below."""
    model.will_call("send_mail", to="bob@example.org", body=PRIVATE)
    turn = alice.says(PRIVATE, files=[(f"{PRIVATE}.txt", PRIVATE.encode())])
    [approval] = turn.approvals
    tool = Tool.objects.get(name="send_mail")
    Credential.objects.create(source=tool.source, kind="user_token", instructions=PRIVATE)
    alice.http.put(f"/api/turns/{turn.id}/wrong-tools/").raise_for_status()
    tried = logged_call(
        user=alice.user, name=tool.name, state="waiting", written=PRIVATE, channel="admin"
    )
    # The worker describes waiting calls in the background, which would pass for a visitor's work.
    eventually(lambda: not Call.objects.filter(state="waiting", effect__isnull=True).exists())
    desk = ["desk"]
    share = shares.create(alice.user, turn.conversation, groups=desk, with_results=True, digest="")
    ids = {  # By the word before the parameter, or else by its name.
        "conversations": turn.conversation,
        "c": turn.conversation,
        **dict.fromkeys(["turns", "reports"], turn.id),
        "attachments": Attachment.objects.get().pk,
        **dict.fromkeys(["approvals", "call", "calls"], approval),
        **dict.fromkeys(["token", "tokens"], alice.user.tokens.get().pk),
        **dict.fromkeys(["tool", "tools", "profile"], tool.pk),
        **dict.fromkeys(["source", "connections"], tool.source_id),
        "try": tried.pk,
        "changes": tool.source.changes.create().pk,
        "user": alice.user.pk,
        "group": Group.objects.get(name="desk").pk,
        "connectedmodel": ConnectedModel.objects.create(name="x", base_url="http://localhost").pk,
        "rule": Rule.objects.create(name="only", all_tools=True, arguments={"x": {}}).pk,
        "assistant": Assistant.objects.create(name="helpdesk", prompt=PRIVATE).pk,
        **dict.fromkeys(
            ["allowance", "allowances"],
            Allowance.objects.create(name="a", workspace_id=turn.conversation).pk,
        ),
        **dict.fromkeys(
            ["routine", "routines"],
            editing.create(alice.user, {"name": PRIVATE, "text": PRIVATE})[0].pk,
        ),
        **dict.fromkeys(["shares", "shared"], share.pk),
        "routinepolicy": 1,
        "destination": Destination.objects.create(name=PRIVATE).pk,
        "budget": Budget.objects.create(user=alice.user).pk,
        "systemprompt": SystemPrompt.objects.create(text=PRIVATE).pk,
        "way": "command",
        "model_name": "helpdesk",
        "client_id": "unknown",
        "app_label": "tools",
        **dict.fromkeys(["secret", "provider_id", "issuer", "r", "object_id", "url"], "1"),
    }

    def address(route):
        plain = re.sub(r"\^?\(\?P(<\w+>).*?\)|\$", r"\1", route)
        return "/" + re.sub(r"(?:(\w+)/)?<(?:\w+:)?(\w+)>", filled, plain)

    def filled(match):
        word, name = match.groups()
        return f"{word}/{ids[word if word in ids else name]}" if word else str(ids[name])

    return {route: address(route) for route in routes()}


def everything_stored():
    unwatched = ("Session", "CacheEntry")
    models = apps.get_models(include_auto_created=True)
    return {
        m: repr(list(m.objects.order_by("pk").values()))
        for m in models
        if m.__name__ not in unwatched
    }


def answers(client, url):
    yield client.get(url)
    if not url.startswith("/api/"):
        yield client.post(url, FORM)
        return
    body = {"approve": True} if "approvals" in url else {"text": "Hi"}
    yield client.post(url, body, "application/json")
    yield client.patch(url, {"title": "Mine"}, "application/json")
    yield client.put(url)
    yield client.delete(url)


def is_refusal(response):
    if response.status_code != 302:
        return response.status_code in REFUSALS
    to_sign_in = response.url.startswith(("/accounts/login/", "/admin/login/"))
    return to_sign_in or is_refusal(response.client.get(response.url))


def test_every_url_refuses_the_anonymous_the_outsider_and_plain_staff(urls, backend):
    assert set(urls) >= PUBLIC | OWN | STAFF
    visitors = {
        "anonymous": (Client(), PUBLIC),
        "outsider": (browser_of(add_user(name="outsider")), PUBLIC | OWN),
        "plain staff": (staff_with(), PUBLIC | OWN | STAFF),
    }
    before, let_in = everything_stored(), []

    for who, (client, theirs) in visitors.items():
        for route, url in urls.items():
            for response in [client.get(url)] if route in theirs else answers(client, url):
                if route not in theirs and not is_refusal(response):
                    let_in.append((who, response.request["REQUEST_METHOD"], route))
                assert response.streaming or PRIVATE not in response.text, (who, route)
        # The lookups behind the admin's pickers answer only with their parameters.
        picker = {"app_label": "tools", "model_name": "tool", "field_name": "users"}
        assert is_refusal(client.get("/admin/autocomplete/", picker))

    assert let_in == []
    assert everything_stored() == before
    assert backend.ran == []


def test_those_same_addresses_lead_somewhere_for_their_rightful_visitor(urls, alice):
    """Otherwise a refusal above might only mean that an id was wrong."""
    alice.user.is_staff = alice.user.is_superuser = True
    alice.user.save()
    client = browser_of(alice.user)

    statuses = {route: client.get(url).status_code for route, url in urls.items()}

    missing = [route for route, status in statuses.items() if status == 404]
    assert [route for route in missing if not NOTHING_THERE.search(route)] == []
