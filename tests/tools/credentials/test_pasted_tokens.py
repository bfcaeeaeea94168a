import pytest
from asgiref.sync import async_to_sync
from django.test import Client

from tests.tools.credentials.helpers import desk, enter, sent
from tests.tools.sources.helpers import call
from tools.calls import manual
from tools.credentials import auth_for
from tools.credentials.personal import save_token
from tools.models import PersonalSecret, Source, User

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def source(backend):
    source = desk(backend)
    enter(source, kind="user_token", instructions="See <b>https://desk.example/tokens")
    return source


def person(name, source=None):
    user = User.objects.create(username=name)
    user.tools.set(source.tools.all() if source else [])
    browser = Client()
    browser.force_login(user)
    return user, browser


def paste(browser, source, token):
    return browser.post(f"/connections/{source.pk}/connect/", {"token": token}, follow=True)


def test_each_users_calls_carry_their_own_token(source, backend):
    (alice, hers), (bob, his) = person("alice", source), person("bob", source)

    page = paste(hers, source, " alices-token\n").text

    assert "Connected." in page and "alices-token" not in page and "<b>" not in page
    assert call("find", user=bob).connect_url == "/connections/#desk"
    assert backend.hits == []
    paste(his, source, "Bearer bobs-token")
    assert sent(backend, user=alice) == "Bearer alices-token"
    assert sent(backend, user=bob) == "Bearer bobs-token"
    assert "s-token" not in str(list(PersonalSecret.objects.values()))


def test_a_bad_paste_keeps_the_old_token_and_a_refused_one_offers_the_link(source, backend):
    alice, browser = person("alice", source)
    paste(browser, source, "alices-token")

    assert "plain ASCII" in paste(browser, source, "“curly”").text
    assert sent(backend, user=alice) == "Bearer alices-token"
    backend.status = 401
    assert call("find", user=alice).connect_url


def test_a_refused_token_is_not_shown_as_connected_until_it_is_replaced(source, backend):
    alice, browser = person("alice", source)
    paste(browser, source, "alices-token")
    backend.status = 401
    manual.try_tool(tool=source.tools.get(), user=alice, arguments="{}")

    page = browser.get("/connections/").text

    assert "Not connected." in page and "refused your credential" in page
    assert "Connected." in paste(browser, source, "a-new-token").text


def test_a_token_does_not_follow_the_source_to_another_host(source, elsewhere):
    alice, browser = person("alice", source)
    paste(browser, source, "alices-token")

    Source.objects.update(url=elsewhere.url)

    assert call("find", user=alice).connect_url
    assert elsewhere.hits == []
    page = browser.get("/connections/").text
    assert "Not connected" in page and elsewhere.url in page and "Disconnect" in page


def test_a_token_can_be_taken_back_after_the_tools_are_gone(source):
    alice, browser = person("alice", source)
    paste(browser, source, "alices-token")
    alice.tools.clear()

    browser.post(f"/connections/{source.pk}/disconnect/")

    assert not PersonalSecret.objects.exists()


def test_an_outsider_sees_no_source_and_connects_none(source, client):
    _, outsider = person("mallory")
    base = f"/connections/{source.pk}"

    assert "desk" not in outsider.get("/connections/").text
    assert paste(outsider, source, "token").status_code == 404
    assert outsider.post(f"{base}/disconnect/").status_code == 404
    assert outsider.get(f"{base}/callback/x/").status_code == 404
    assert client.get("/connections/").url.startswith("/accounts/login/")


def test_a_command_gets_the_token_as_a_variable():
    source = Source.objects.create(name="mail", kind="mcp", config={"command": "mail-server"})
    credential = enter(source, kind="user_token", name="MAIL_TOKEN", extras="REGION=eu")
    alice, _ = person("alice")
    save_token(credential=credential, user=alice, token="alices-token")

    auth = async_to_sync(auth_for)(source, alice)

    assert (auth.environment, auth.headers) == ({"REGION": "eu", "MAIL_TOKEN": "alices-token"}, {})


@pytest.mark.parametrize(
    ("action", "token", "state"),
    [
        ("connect", "test", "waiting"),
        ("connect", "live", "withdrawn"),
        ("disconnect", "", "withdrawn"),
    ],
)
def test_a_waiting_call_does_not_pass_to_another_account(source, action, token, state):
    (alice, hers), (bob, _) = person("alice", source), person("bob", source)
    for user in (alice, bob):
        user.calls.create(
            workspace=user.workspaces.create(), tool=source.tools.get(), state="waiting"
        )
    paste(hers, source, "test")

    hers.post(f"/connections/{source.pk}/{action}/", {"token": token})

    assert (alice.calls.get().state, bob.calls.get().state) == (state, "waiting")
