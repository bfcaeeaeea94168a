import asyncio
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from asgiref.sync import async_to_sync
from django.test import Client
from django.utils import timezone

from tests.tools.sources.mcp.authorizer import Authorizer
from tests.tools.sources.mcp.helpers import answer, send
from tools.credentials import auth_for
from tools.credentials.shared import Secrets, set_secrets
from tools.errors import SourceError
from tools.models import Credential, PersonalSecret, Source, Tool, User
from tools.registry.cache import current_version
from tools.sources import mcp


@pytest.fixture
def authorizer(server):
    return Authorizer(server)


@pytest.fixture
def mail(transactional_db, server, authorizer):
    source = Source.objects.create(name="mail", kind="mcp", url=server.url)
    Credential.objects.create(source=source, kind="user_oauth")
    Tool.objects.create(source=source, name="echo", name_at_source="echo")
    return source


class Person:
    def __init__(self, name, source, authorizer, **standing):
        self.user = User.objects.create(username=name, **standing)
        self.user.tools.set(source.tools.all())
        self.browser = Client(headers={"host": "localhost"})
        self.browser.force_login(self.user)
        self._base, self._authorizer = f"/connections/{source.pk}", authorizer

    def presses(self, button):
        return self.browser.post(f"{self._base}/{button}/", follow=True)

    def consents(self, yes=True):
        """The address that the authorization server sends the browser back to."""
        self._authorizer.person = self.user.username if yes else None
        url = self.presses("connect").context["url"]
        return httpx.get(url, trust_env=False, verify=False).headers["Location"]

    def opens(self, url):
        return self.browser.get(url, follow=True).text

    def signs_in(self):
        assert "mail is connected" in self.opens(self.consents())


@pytest.fixture
def alice(mail, authorizer):
    return Person("alice", mail, authorizer)


@pytest.fixture
def bob(mail, authorizer):
    return Person("bob", mail, authorizer)


def test_each_user_is_offered_the_link_and_then_acts_as_themselves(
    mail, alice, bob, authorizer, call
):
    mail.config = {"stateless": True}
    before = call(mail, "echo", user=alice.user)
    assert (before.state, before.connect_url) == ("failed", "/connections/#mail")

    alice.signs_in()
    assert call(mail, "echo", user=bob.user).connect_url
    bob.signs_in()

    for person in (alice, bob, alice):
        assert answer(call(mail, "whoami", user=person.user))["authorization"] == "[redacted]"
        assert authorizer.callers[-1] == person.user.username
    stored = str(list(PersonalSecret.objects.values()))
    assert not any(token in stored for token in (*authorizer.access, *authorizer.refresh))


def test_workers_refresh_once_between_them_and_the_registry_stays_put(
    mail, alice, authorizer, server
):
    alice.signs_in()
    version = current_version()
    authorizer.access.clear()

    with ThreadPoolExecutor() as workers:
        calls = workers.map(asyncio.run, [send(mail, "echo", user=alice.user) for _ in range(4)])

    assert [outcome.state for outcome in calls] == ["done"] * 4
    assert (authorizer.refreshes, len(server.ran)) == (1, 4)
    assert current_version() == version


def test_access_withdrawn_at_the_service_brings_the_link_back(mail, alice, authorizer, call):
    alice.signs_in()
    authorizer.access.clear()
    authorizer.refresh.clear()

    assert call(mail, "echo", user=alice.user).connect_url
    assert "Not connected" in alice.opens("/connections/")
    alice.signs_in()
    assert call(mail, "echo", user=alice.user).state == "done"


def test_disconnecting_revokes_and_deletes(mail, alice, authorizer, call):
    alice.signs_in()
    assert call(mail, "echo", user=alice.user).state == "done"

    alice.presses("disconnect")

    assert not authorizer.refresh and not PersonalSecret.objects.exists()
    assert call(mail, "echo", user=alice.user).connect_url


def test_only_the_browser_that_began_a_sign_in_can_finish_it(alice, bob, authorizer):
    back = alice.consents()

    assert "Sign-in failed" in bob.opens(back)
    assert "Sign-in failed" in alice.opens(back.replace("state=", "state=x"))
    alice.browser.logout()
    alice.browser.force_login(alice.user)
    assert "Sign-in failed" in alice.opens(back)
    assert not authorizer.access


def test_declining_connects_nothing(alice):
    page = alice.opens(alice.consents(yes=False))

    assert "Access was declined" in page and "Not connected" in page


def test_a_server_without_registration_takes_the_admins_client(
    mail, alice, authorizer, server, call
):
    authorizer.registers = False
    assert f"redirect URI http://localhost/connections/{mail.pk}/" in alice.presses("connect").text

    credential = mail.credential
    credential.name, credential.oauth_url = "by-hand", server.origin
    set_secrets(credential, Secrets("client-secret"))
    credential.save()
    alice.signs_in()

    assert answer(call(mail, "whoami", user=alice.user))["authorization"] == "[redacted]"


def test_tools_are_listed_with_an_admins_connection_and_nobody_elses(mail, alice, authorizer):
    alice.signs_in()
    with pytest.raises(SourceError, match="An admin must connect"):
        async_to_sync(mcp.list_tools)(mail)

    Person("root", mail, authorizer, is_staff=True, is_superuser=True).signs_in()

    assert async_to_sync(mcp.list_tools)(mail).tools
    assert set(authorizer.callers) == {"root"}

    User.objects.filter(username="root").update(access_until=timezone.now())
    with pytest.raises(SourceError, match="An admin must connect"):
        async_to_sync(mcp.list_tools)(mail)


def test_calls_made_side_by_side_all_get_the_token_that_replaces_a_refused_one(mail, alice):
    alice.signs_in()

    async def tokens():
        refused = await auth_for(mail, alice.user)
        refused.forget()
        return refused, *await asyncio.gather(*(auth_for(mail, alice.user) for _ in range(2)))

    refused, first, second = asyncio.run(tokens())

    assert refused.headers != first.headers == second.headers


@pytest.mark.parametrize(
    ("preferred", "registers", "used"),
    [(True, True, True), (False, False, True), (False, True, False)],
)
def test_a_client_id_metadata_document_stands_in_for_registration(
    mail, alice, authorizer, call, settings, preferred, registers, used
):
    settings.TOOLCRIB_URL, settings.TOOLCRIB_MCP_CLIENT_DOCUMENT = "https://localhost", preferred
    settings.SECURE_PROXY_SSL_HEADER = ("HTTP_HOST", "localhost")
    document = Client().get(f"/connections/{mail.pk}/client.json").json()
    authorizer.registers, authorizer.clients[document["client_id"]] = registers, None
    authorizer.metadata = {
        "client_id_metadata_document_supported": True,
        "authorization_response_iss_parameter_supported": True,
    }

    back = alice.consents()

    [asked] = authorizer.codes.values()
    assert (asked["client_id"] == document["client_id"]) == used
    assert (asked["redirect_uri"] in document["redirect_uris"]) == used
    assert "mail is connected" in alice.opens(back)
    assert call(mail, "echo", user=alice.user).state == "done"
