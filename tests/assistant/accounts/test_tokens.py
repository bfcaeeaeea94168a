import re

import pytest
from django.test import Client
from django.utils import timezone

from assistant.accounts.tokens import TokenRefused, authenticate, create_token
from assistant.accounts.users import add_user
from assistant.models import CacheEntry, Token

pytestmark = pytest.mark.django_db


def bearer(secret):
    return Client(headers={"Authorization": f"Bearer {secret}"})


@pytest.fixture
def ada(client):
    user = add_user(name="ada")
    client.force_login(user)
    return user


def test_a_token_from_the_page_is_shown_once_and_works_until_it_is_revoked(client, ada):
    page = client.post("/accounts/tokens/", {"name": "laptop", "days": 30})
    secret = re.search(r"tc_[\w-]+", page.text)[0]

    assert secret not in client.get("/accounts/tokens/").text
    assert secret not in str(Token.objects.values())
    [listed] = bearer(secret).get("/api/tokens/").json()
    client.post(f"/accounts/tokens/{listed['id']}/revoke/")
    assert bearer(secret).get("/api/tokens/").status_code == 401


def test_a_program_rotates_its_token(ada):
    old, secret = create_token(user=ada, name="old")

    new = bearer(secret).post("/api/tokens/", {"name": "new"}, "application/json").json()
    bearer(new["secret"]).delete(f"/api/tokens/{old.pk}/")

    assert [token.name for token in ada.tokens.all()] == ["new"]


@pytest.mark.parametrize("scope", Token.Scope.values)
def test_a_token_makes_none_that_outlives_it(ada, scope):
    maker, secret = create_token(user=ada, name="short", days=2)

    for name, days in [("longer", 30), ("shorter", 1)]:
        wanted = {"name": name, "days": days, "scope": scope}
        bearer(secret).post("/api/tokens/", wanted, "application/json")

    assert ada.tokens.get(name="longer").expires == maker.expires
    assert ada.tokens.get(name="shorter").expires < maker.expires


def test_a_chat_token_opens_neither_the_api_nor_mcp(client, ada):
    form = {"name": "bot", "days": 30, "scope": "chat"}
    from_page = client.post("/accounts/tokens/", form).context["secret"]
    from_api = client.post("/api/tokens/", form, "application/json").json()["secret"]

    for secret in (from_page, from_api):
        assert authenticate(secret, scope=Token.Scope.CHAT).user == ada
        assert bearer(secret).get("/api/tokens/").status_code == 401
        with pytest.raises(TokenRefused, match="opens only /v1"):
            authenticate(secret, scope=Token.Scope.TOOLS)


def test_revoking_a_token_revokes_all_that_descend_from_it(client, ada):
    def made_by(secret, **fields):
        return (
            bearer(secret).post("/api/tokens/", {"name": "x"} | fields, "application/json").json()
        )

    leaked, secret = create_token(user=ada, name="leaked")
    create_token(user=ada, name="unrelated")
    child = made_by(secret)
    grandchild = made_by(child["secret"])
    bearer(grandchild["secret"]).delete(f"/api/tokens/{child['id']}/")  # A rotation hides nothing.
    made_by(grandchild["secret"], scope="tools")

    client.post(f"/accounts/tokens/{leaked.pk}/revoke/")

    assert [token.name for token in ada.tokens.all()] == ["unrelated"]


def test_a_token_expires_and_none_lasts_for_ever(client, ada):
    _, secret = create_token(user=ada, name="old")
    Token.objects.update(expires=timezone.now())

    assert bearer(secret).get("/api/tokens/").status_code == 401
    refused = client.post("/api/tokens/", {"name": "x", "days": 10**6}, "application/json")
    assert list(refused.json()["errors"]) == ["days"]


def test_nobody_sees_or_revokes_the_token_of_another(client, ada):
    token, _ = create_token(user=add_user(name="bob"), name="bob's")

    assert client.get("/api/tokens/").json() == []
    assert client.delete(f"/api/tokens/{token.pk}/").status_code == 404
    assert client.post(f"/accounts/tokens/{token.pk}/revoke/").status_code == 404


def test_sending_the_form_again_makes_no_token_and_revives_none(client, ada):
    form = {"name": "laptop", "days": 30, "csrfmiddlewaretoken": "of one page"}

    first, again = (client.post("/accounts/tokens/", form).context["secret"] for _ in range(2))

    assert first == again
    assert first not in str(CacheEntry.objects.values())
    ada.tokens.get().delete()
    assert client.post("/accounts/tokens/", form).context["secret"] == ""
    assert not ada.tokens.exists()
