"""Single sign-on against a real provider, npm's `oidc-provider`, with roles in a nested claim."""

import json
import os
import subprocess
from datetime import timedelta
from pathlib import Path

import httpx
import psycopg
import pytest
from playwright.sync_api import expect

from tests.assistant.routines.helpers import Made
from tests.browser.site import Site
from tests.support.chat import Person, eventually
from tests.support.cluster import answers, free_port

PROVIDER = Path(__file__).parent / "provider"


@pytest.fixture(scope="module")
def sso(site, tmp_path_factory):
    """A second installation, whose people come from the provider."""
    tmp_path = tmp_path_factory.mktemp("sso")
    if not (PROVIDER / "node_modules").exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"Run `npm install` in {PROVIDER}.")
    port, people = free_port(), tmp_path / "people.json"
    settings = {
        "TOOLCRIB_OIDC_ISSUER": f"http://localhost:{port}",
        "TOOLCRIB_OIDC_CLIENT_ID": "toolcrib",
        "TOOLCRIB_OIDC_CLIENT_SECRET": "hush",
        "TOOLCRIB_OIDC_GROUPS": "staff=starter",
        "TOOLCRIB_OIDC_GROUPS_CLAIM": "realm_access.roles",
    }
    sso = Site(tmp_path, model=site.model, backend=site.backend, browser=site.browser, **settings)
    sso.issuer, sso.people = f"http://127.0.0.1:{port}", people
    callback = sso.http.base_url.join("/accounts/sso/callback/")
    with subprocess.Popen(
        ["node", PROVIDER / "serve.js", str(port), str(callback), people]
    ) as node:
        try:
            sso.up()
            eventually(lambda: answers(f"http://127.0.0.1:{port}/.well-known/openid-configuration"))
            yield sso
        finally:
            node.kill()
            sso.stop()


def give_roles(sso, **roles):
    """Make these the provider's only enabled accounts."""
    claims = {name: {"realm_access": {"roles": held}} for name, held in roles.items()}
    (draft := sso.people.with_suffix(".new")).write_text(json.dumps(claims))
    draft.replace(sso.people)


def join(sso, page, name):
    """Sign in through the provider, and return a program that has a token of that person's."""
    page.goto("/accounts/tokens/")
    page.get_by_role("link", name="Continue with single sign-on").click()
    page.locator("[name=login]").fill(name)
    page.locator("[name=password]").fill("any")
    page.get_by_role("button", name="Sign-in").click()
    page.get_by_role("button", name="Continue").click()
    page.get_by_label("What is it for?").fill("cron")
    page.get_by_role("button", name="Create token").click()
    return Person(sso.http.base_url, page.locator(".note code").inner_text())


def pass_hours(sso, name, hours):
    """Make a person's sign-in older, and wait until Celery has asked the provider about them."""
    age = """WITH aged AS (
        UPDATE tools_user SET access_until = access_until - %(ago)s
        WHERE username = %(name)s RETURNING id)
        UPDATE tools_signon SET signed_in = signed_in - %(ago)s, check_at = check_at - %(ago)s
        WHERE user_id IN (SELECT id FROM aged) RETURNING id"""
    checked = """SELECT check_at IS NULL OR check_at > now() + interval '30 minutes'
        FROM tools_signon WHERE id = %s"""
    with psycopg.connect(sso.home.database_url, autocommit=True) as database:
        row = database.execute(age, {"name": name, "ago": timedelta(hours=hours)}).fetchone()
        eventually(lambda: database.execute(checked, row).fetchone()[0], 120)


def test_a_person_joins_with_their_role_and_loses_everything_with_it(sso):
    give_roles(sso, ada=["staff", "unmapped"])
    with sso.visit() as chat:
        page, program = chat.page, join(sso, chat.page, "ada")
        assert "world_clock" in program.http.get("/api/tools/").text

        give_roles(sso, ada=["unmapped"])
        page.goto("/accounts/sso/start/")
        page.get_by_role("button", name="Continue").click()

        expect(page.get_by_text("You are in none of the groups")).to_be_visible()
        assert program.http.get("/api/tools/").status_code == 401
        page.goto("/accounts/tokens/")
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_a_member_acts_as_themselves_past_the_limit_until_they_are_disabled(sso, model, backend):
    endpoint = {"name": "my_tickets", "method": "GET", "path": "/mine"}
    source = {
        "name": "desk",
        "kind": "http",
        "url": backend.url,
        "credential": {"kind": "user_sso", "name": "desk-api"},
        "endpoints": [endpoint | {"input_schema": {"type": "object"}}],
        "overrides": [{"tools": ["my_tickets"], "read_only": True}],
        "grants": [{"group": "starter"}],
    }
    (file := sso.folder / "site.yaml").write_text(json.dumps({"sources": [source]}))
    sso.command("apply", file)
    give_roles(sso, bob=["staff"])
    with sso.visit() as chat:
        program = join(sso, chat.page, "bob")

        pass_hours(sso, "bob", 13)
        pass_hours(sso, "bob", 13)

        chat.open()
        for _ in range(2):
            model.will_call("my_tickets")
            model.will_say("None are open.")
        chat.says("Which tickets are mine?")
        routine = Made(program)
        program.http.post(f"{routine.url}run/").raise_for_status()
        eventually(lambda: routine.states() == ["finished"], 120)
        assert len(backend.hits) == 2
        for hit in backend.hits:
            token = hit.headers["Authorization"].removeprefix("Bearer ")
            form = {"token": token, "client_id": "toolcrib", "client_secret": "hush"}
            said = httpx.post(
                f"{sso.issuer}/token/introspection", data=form, trust_env=False
            ).json()
            assert (said["active"], said["sub"], said["aud"]) == (True, "bob", "desk-api")

        give_roles(sso)
        pass_hours(sso, "bob", 1)

        refusal = program.http.get("/api/tools/")
        assert refusal.status_code == 401 and "disabled the account" in refusal.text
        chat.page.goto("/accounts/tokens/")
        expect(chat.page.get_by_role("heading", name="Sign in")).to_be_visible()
