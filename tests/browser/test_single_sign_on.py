"""Single sign-on against a real provider, npm's `oidc-provider`, with roles in a nested claim."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.site import Site
from tests.support.chat import Person, eventually
from tests.support.cluster import answers, free_port

PROVIDER = Path(__file__).parent / "provider"


@pytest.fixture
def sso(site, tmp_path):
    """A second installation, whose people come from the provider."""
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
    sso.gives_ada = lambda *roles: people.write_text(
        json.dumps({"ada": {"realm_access": {"roles": roles}}})
    )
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


def test_a_person_joins_with_their_role_and_loses_everything_with_it(sso):
    sso.gives_ada("staff", "unmapped")
    with sso.visit() as chat:
        page = chat.page
        page.goto("/accounts/tokens/")
        page.get_by_role("link", name="Continue with single sign-on").click()
        page.locator("[name=login]").fill("ada")
        page.locator("[name=password]").fill("any")
        page.get_by_role("button", name="Sign-in").click()
        page.get_by_role("button", name="Continue").click()
        page.get_by_label("What is it for?").fill("cron")
        page.get_by_role("button", name="Create token").click()
        program = Person(sso.http.base_url, page.locator(".note code").inner_text())
        assert "world_clock" in program.http.get("/api/tools/").text

        sso.gives_ada("unmapped")
        page.goto("/accounts/sso/start/")

        expect(page.get_by_text("You are in none of the groups")).to_be_visible()
        assert program.http.get("/api/tools/").status_code == 401
        page.goto("/accounts/tokens/")
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
