"""Single sign-on, against a provider on loopback that checks the code, PKCE and the client."""

import runpy
from datetime import timedelta
from importlib import import_module

import pytest
from allauth.socialaccount.models import SocialAccount
from django.apps import apps
from django.contrib.auth import get_user
from django.core.management import CommandError, call_command
from django.db.models import F
from django.test import Client
from django.utils import timezone

from assistant.accounts.links import create_link
from assistant.accounts.tokens import create_token
from assistant.accounts.users import add_user, group_named
from assistant.embedded.errors import SetupError
from assistant.site import settings as site_settings
from tests.assistant.admin.helpers import act, browser_of, submit
from tests.support.identity import serving
from tools.models import Source, Tool, User
from tools.permissions import permitted_tools

pytestmark = pytest.mark.django_db


@pytest.fixture
def provider(settings):
    with serving(settings) as server:
        yield server


def groups_of(user):
    return sorted(group.name for group in user.groups.all())


def test_grants_come_and_go_with_the_providers_groups(provider, client):
    tool = Tool.objects.create(source=Source.objects.create(name="crm"), name="find_lead")
    tool.groups.add(group_named("sales"))
    assert "/accounts/sso/start/" in client.get("/accounts/login/").text

    ada = provider.sign_in(groups=["staff", "/emea/sales", "unmapped"])
    assert (ada.username, groups_of(ada)) == ("ada", ["sales", "staff"])
    assert list(permitted_tools(ada).tools) == ["find_lead"]

    ada.groups.add(group_named("given by an admin"))
    assert provider.sign_in(groups=["staff"]) == ada
    assert groups_of(ada) == ["given by an admin", "staff"]
    assert not permitted_tools(ada).tools


def test_only_members_of_a_mapped_group_get_in_unless_all_are_admitted(provider, settings):
    assert provider.sign_in(groups=["unmapped"]).is_anonymous
    assert not User.objects.exists()

    ada = provider.sign_in()
    assert provider.sign_in(groups=[]).is_anonymous
    assert groups_of(ada) == []

    settings.TOOLCRIB_OIDC_ADMIT_ALL = True
    assert provider.sign_in(groups=[]) == ada


def test_groups_may_be_in_the_id_token_alone(provider, settings):
    settings.TOOLCRIB_OIDC_GROUPS_CLAIM = "roles"

    assert groups_of(provider.sign_in(id_token_only={"roles": "staff"})) == ["staff"]


def test_a_local_account_is_never_taken_over(provider, client):
    local = User.objects.create_superuser("ada", "ada@example.org")
    client.force_login(local)

    other = provider.sign_in(client, "?process=connect", email=local.email, email_verified=True)

    assert other.is_authenticated
    assert other != local
    assert not other.is_staff


def test_the_providers_users_have_no_local_way_in(provider, client):
    ada = provider.sign_in(client)

    assert client.get("/accounts/password/set/").status_code == 403
    password = dict.fromkeys(["new_password1", "new_password2"], "a long walk by the river")
    assert Client().post(create_link(user=ada), password).status_code == 403
    assert not User.objects.get().has_usable_password()


def test_the_same_subject_id_from_another_issuer_is_another_person(provider, settings):
    ada = provider.sign_in()
    settings.TOOLCRIB_OIDC_ISSUER = f"{provider.url}/another-realm"

    other = provider.sign_in()

    assert other.is_authenticated
    assert other != ada


def test_a_deactivated_user_stays_out(provider):
    User.objects.filter(pk=provider.sign_in().pk).update(is_active=False)

    assert provider.sign_in().is_anonymous


def test_a_token_for_another_client_is_refused(provider):
    assert provider.sign_in(id_token_only={"aud": "another"}).is_anonymous


def test_local_accounts_still_work_while_the_provider_is_down(provider, client):
    provider.shutdown()
    provider.server_close()

    assert "could not be reached" in client.get("/accounts/sso/start/").text
    client.post(create_link(user=add_user(name="bob")))
    assert get_user(client).username == "bob"


@pytest.mark.parametrize(
    ("path", "claims"),
    [
        ("realm_access.roles", {"realm_access": {"roles": ["staff"]}}),
        ("resource_access.my.app.roles", {"resource_access": {"my.app": {"roles": ["staff"]}}}),
        ("https://example.org/roles", {"https://example.org/roles": ["staff"]}),
    ],
)
def test_the_claim_may_be_nested_and_its_names_may_hold_dots(provider, settings, path, claims):
    settings.TOOLCRIB_OIDC_GROUPS_CLAIM = path

    assert groups_of(provider.sign_in(groups=[], **claims)) == ["staff"]


def test_groups_that_entra_leaves_out_are_looked_up_and_a_failure_removes_none(provider, settings):
    settings.TOOLCRIB_OIDC_GROUPS = [f"id-{n:02}=team {n}" for n in range(30)]
    overage = {"groups": None, "id_token_only": {"_claim_names": {"groups": "src1"}}}
    provider.graph_groups = ["id-03", "id-27", "unmapped"]

    ada = provider.sign_in(**overage)
    assert groups_of(ada) == ["team 27", "team 3"]

    provider.graph_groups = None
    assert provider.sign_in(**overage).is_anonymous
    assert groups_of(ada) == ["team 27", "team 3"]


def test_with_google_the_workspaces_domain_stands_in_for_groups(provider, settings, monkeypatch):
    monkeypatch.setenv("TOOLCRIB_OIDC_ISSUER", "https://accounts.google.com")
    monkeypatch.setenv("TOOLCRIB_OIDC_CLIENT_ID", "toolcrib")
    with pytest.raises(SetupError, match="Workspace's domain") as refusal:
        runpy.run_path(site_settings.__file__)
    assert "ADMIT_ALL" not in str(refusal.value)
    monkeypatch.setenv("TOOLCRIB_OIDC_GROUPS", "example.com=starter")
    for name in ("TOOLCRIB_OIDC_GROUPS", "TOOLCRIB_OIDC_GROUPS_CLAIM"):
        setattr(settings, name, runpy.run_path(site_settings.__file__)[name])

    assert provider.sign_in(email="ada@example.com").is_anonymous  # A personal account.
    assert groups_of(provider.sign_in(hd="example.com")) == ["starter"]


def test_a_membership_ends_even_if_its_group_was_renamed_or_is_no_longer_mapped(provider, settings):
    ada = provider.sign_in(groups=["staff", "/emea/sales"])
    ada.groups.filter(name="sales").update(name="Sales team")
    settings.TOOLCRIB_OIDC_GROUPS = ["staff=employees"]

    assert groups_of(provider.sign_in()) == ["employees"]


def test_the_admin_does_not_rename_a_mapped_group(provider):
    staff, root = group_named("staff"), browser_of(add_user(name="root", admin=True))

    submit(root, f"/admin/auth/group/{staff.pk}/change/", name="employees")

    staff.refresh_from_db()
    assert staff.name == "staff"


@pytest.mark.parametrize("ending", ["is refused", "stays away"])
def test_sessions_tokens_and_tools_stop_for_a_leaver(provider, client, settings, ending):
    ada = provider.sign_in(client)
    ada.tools.add(Tool.objects.create(source=Source.objects.create(name="crm"), name="find_lead"))
    program = Client(headers={"Authorization": f"Bearer {create_token(user=ada, name='cron')[1]}"})

    def access():
        tools = bool(permitted_tools(ada).tools)
        return [client.get("/api/me/").status_code, program.get("/api/me/").status_code, tools]

    assert access() == [200, 200, True]
    if ending == "is refused":
        provider.sign_in(groups=[])
    else:
        User.objects.update(access_until=F("access_until") - timedelta(hours=24))
    assert access() == [401, 401, False]
    assert "single sign-on" in program.get("/api/me/").json()["detail"]

    provider.sign_in(client)
    assert access() == [200, 200, True]


def test_a_link_works_again_once_single_sign_on_is_turned_off(provider, client, settings):
    ada = provider.sign_in()
    provider.sign_in(groups=[])
    settings.TOOLCRIB_OIDC_ISSUER = ""

    client.post(create_link(user=ada))

    assert client.get("/api/me/").status_code == 200


def test_no_link_or_password_is_offered_to_the_providers_users(provider, client):
    ada, root = provider.sign_in(client), browser_of(add_user(name="root", admin=True))

    assert "Fresh sign-in link" not in root.get(f"/admin/tools/user/{ada.pk}/change/").text
    assert "No link. This account" in act(root, "/admin/tools/user/", "fresh_links", [ada]).text
    assert "/accounts/password/" not in client.get("/accounts/tokens/").text
    with pytest.raises(CommandError, match="single sign-on"):
        call_command("sign_in_link", "ada")


@pytest.mark.parametrize(("issuer", "limited"), [("https://id.example", ["ada"]), ("", [])])
def test_the_upgrade_gives_the_providers_users_a_day(settings, issuer, limited):
    settings.TOOLCRIB_OIDC_ISSUER = issuer
    SocialAccount.objects.create(user=add_user(name="ada"), provider="oidc", uid="1")
    add_user(name="local")

    import_module("tools.migrations.0010_single_sign_on_access").start_the_clock(apps, None)

    tomorrow = [timezone.now() + timedelta(hours=hours) for hours in (23, 24)]
    assert [user.username for user in User.objects.exclude(access_until=None)] == limited
    assert User.objects.filter(access_until__range=tomorrow).count() == len(limited)
