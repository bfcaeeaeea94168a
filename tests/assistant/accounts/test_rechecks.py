"""Accounts are confirmed in the background, so members keep their access and leavers lose it."""

import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection
from django.test import Client

from assistant.accounts.rechecks import AT_ONCE, check_due
from assistant.accounts.tokens import create_token
from tests.support.identity import ENTRA, GOOGLE, pass_time, serving
from tools.credentials import sign_on
from tools.credentials.vault import encrypt_all
from tools.encryption import adopt_newest_key
from tools.models import SignOn, User

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def provider(settings, monkeypatch):
    monkeypatch.setattr("assistant.accounts.rechecks.RUN_SECONDS", 600)  # For a busy machine.
    with serving(settings) as server:
        yield server


def after(**span):
    """Ada, once that time has passed and the background task has run."""
    pass_time(**span)
    check_due()
    return User.objects.get(username="ada")


def groups_of(user):
    return sorted(group.name for group in user.groups.all())


def test_a_member_keeps_their_session_and_token_and_follows_their_groups(provider, client):
    ada = provider.sign_in(client)
    program = Client(headers={"Authorization": f"Bearer {create_token(user=ada, name='cron')[1]}"})
    provider.people["17"]["groups"] = ["/emea/sales"]

    assert groups_of(after(minutes=30)) == ["staff"]
    for _ in range(3):
        assert groups_of(after(hours=20)) == ["sales"]

    assert [each.get("/api/me/").status_code for each in (client, program)] == [200, 200]
    assert len(provider.requests_for("refresh_token")) == 3
    assert "pause" not in client.get("/accounts/tokens/").text


def test_a_disabled_account_loses_access_at_the_next_check_and_its_token_says_why(provider):
    ada = provider.sign_in()
    program = Client(headers={"Authorization": f"Bearer {create_token(user=ada, name='cron')[1]}"})
    after(days=3)
    del provider.people["17"]

    after(hours=1)

    answer = program.get("/api/me/")
    assert answer.status_code == 401
    assert "disabled the account" in answer.json()["detail"]
    assert "/accounts/login/" in answer.json()["detail"]
    after(hours=1)
    assert len(provider.requests_for("refresh_token")) == 2 and not SignOn.objects.get().sealed

    provider.sign_in()
    assert not after(days=2).why_paused


def test_a_refresh_token_that_expires_early_leaves_what_the_sign_in_gave(provider):
    provider.sign_in()
    after(hours=5)
    provider.refresh_tokens.clear()

    assert not after(hours=18).why_paused
    assert after(hours=1).why_paused


def test_leaving_every_group_ends_access_and_rejoining_restores_it(provider):
    provider.sign_in()

    provider.people["17"]["groups"] = []
    assert "none of the groups" in after(hours=1).why_paused

    provider.people["17"]["groups"] = ["staff"]
    assert not after(hours=1).why_paused


@pytest.mark.parametrize(
    ("failure", "why"),
    [
        (({}, 503), "can't be reached"),
        (({"error": "invalid_client"}, 401), "has not confirmed"),
        (("<html>", 200), "has not confirmed"),
    ],
)
def test_a_failing_provider_neither_ends_nor_extends_access(provider, failure, why):
    provider.sign_in()
    after(days=3)
    provider.failure = failure

    assert not after(hours=23).why_paused
    assert why in after(hours=1).why_paused

    provider.failure = None
    assert not after(minutes=5).why_paused


def test_all_who_are_due_are_checked_but_a_provider_that_is_down_is_not_asked_for_each(provider):
    provider.sign_in()
    for n in range(AT_ONCE + 1):
        provider.sign_in(sub=f"s{n}", preferred_username=f"user{n}")
    provider.failure = ({}, 503)

    after(days=1)
    assert (
        len({form["refresh_token"] for form in provider.requests_for("refresh_token")}) == AT_ONCE
    )

    provider.failure = None
    after(minutes=5)
    assert not any(user.why_paused for user in User.objects.all())


def test_a_deactivated_user_is_not_checked(provider):
    User.objects.filter(pk=provider.sign_in().pk).update(is_active=False)

    assert after(days=1).why_paused and not provider.requests_for("refresh_token")


def test_refreshes_at_once_never_send_a_replaced_token(provider):
    ada = provider.sign_in()

    def refresh(_):
        try:
            return sign_on.refresh(ada.pk).access_token
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(refresh, range(12)))) == 12
    assert not after(days=1).why_paused


def test_a_lost_answer_is_asked_for_again(provider):
    provider.sign_in()
    provider.rotates, provider.answers_to_lose = False, 1

    assert not after(days=3).why_paused


def test_a_lost_replacement_is_not_taken_for_a_disabled_account(provider, client):
    provider.sign_in(client)
    after(days=3)
    provider.answers_to_lose = 1

    assert not after(hours=1).why_paused
    assert "your tokens pause in" in client.get("/accounts/tokens/").text
    assert "a failed request" in after(hours=23).why_paused


def test_a_check_does_not_undo_a_sign_in_that_was_refused_meanwhile(provider):
    provider.sign_in()

    def sign_in_without_groups():
        provider.before_userinfo = lambda: None
        provider.sign_in(groups=[])
        provider.people["17"]["groups"] = ["staff"]  # As this request was to be answered.
        connection.close()

    provider.before_userinfo = sign_in_without_groups

    assert "none of the groups" in after(hours=1).why_paused


@pytest.mark.parametrize("cause", ["none is given", "it is turned off"])
def test_without_a_refresh_token_access_lasts_from_the_sign_in(provider, settings, cause):
    if cause == "none is given":
        provider.left_out = {"refresh_token"}
    else:
        settings.TOOLCRIB_OIDC_REFRESH = False
    provider.sign_in()

    assert ("offline_access" in provider.asked["scope"]) == (cause == "none is given")
    assert not after(hours=23).why_paused
    assert "no way to renew" in after(hours=1).why_paused


def test_a_refresh_token_that_is_given_only_once_is_kept(provider):
    provider.sign_in()
    provider.rotates, provider.left_out = False, {"refresh_token"}
    provider.sign_in()

    assert not after(days=2).why_paused and not after(days=2).why_paused


@pytest.mark.parametrize(
    ("metadata", "asked"),
    [
        ({}, (True, "consent", None)),
        (ENTRA, (True, None, None)),
        (GOOGLE, (False, "consent", "offline")),
        ({"scopes_supported": ["openid"]}, (False, None, None)),
        (
            {"token_endpoint_auth_methods_supported": ["client_secret_basic"]},
            (True, "consent", None),
        ),
    ],
)
def test_each_provider_is_asked_in_its_own_way(provider, metadata, asked):
    provider.metadata |= metadata

    provider.sign_in()

    offline = "offline_access" in provider.asked["scope"].split()
    assert (offline, provider.asked.get("prompt"), provider.asked.get("access_type")) == asked
    assert not after(days=2).why_paused


def test_entras_many_groups_are_looked_up_and_a_failure_removes_none(provider):
    provider.metadata |= ENTRA
    provider.graph_groups = ["staff"]
    provider.sign_in(groups=None, id_token_only={"_claim_names": {"groups": "src1"}})

    provider.graph_groups = ["/emea/sales"]
    assert groups_of(after(hours=1)) == ["sales"]

    provider.graph_groups = None
    ada = after(hours=24)
    assert groups_of(ada) == ["sales"] and "has not confirmed" in ada.why_paused


def test_groups_that_come_only_in_an_id_token_are_unknown_without_one(provider):
    provider.sign_in(groups=None, id_token_only={"groups": ["staff"]})
    assert not after(days=2).why_paused
    provider.left_out = {"id_token"}

    ada = after(hours=23)
    assert groups_of(ada) == ["staff"] and not ada.why_paused
    assert after(hours=1).why_paused


@pytest.mark.parametrize("claim", [{"sub": "18"}, {"aud": "another"}, {"iss": "https://another"}])
def test_an_answer_about_someone_else_confirms_nothing(provider, claim):
    provider.sign_in()
    provider.people["17"] |= claim

    assert "has not confirmed" in after(days=1).why_paused


def test_a_new_issuer_is_not_sent_the_old_ones_tokens(provider, settings):
    provider.sign_in()
    settings.TOOLCRIB_OIDC_ISSUER = f"{provider.url}/another-realm"

    assert after(days=1).why_paused and not provider.requests_for("refresh_token")


def test_tokens_are_encrypted_and_outlast_a_missing_key_and_a_new_one(provider, settings):
    provider.sign_in()
    assert not any(token in str(SignOn.objects.values()[0]) for token in provider.refresh_tokens)
    old, new = settings.ENCRYPTION_KEY_FILE.read_text().split(), secrets.token_hex(32)

    settings.TOOLCRIB_ENCRYPTION_KEYS = [new]
    assert after(days=1).why_paused
    assert provider.sign_in(sub="18", preferred_username="bob").is_authenticated

    settings.TOOLCRIB_ENCRYPTION_KEYS = [new, *old]
    adopt_newest_key()
    encrypt_all()
    settings.TOOLCRIB_ENCRYPTION_KEYS = [new]
    assert not after(hours=1).why_paused
