import pytest

from assistant.models import Conversation
from assistant.pages.views import MOST_MARKDOWN_CHARACTERS
from tools.models import User

pytestmark = pytest.mark.django_db


@pytest.fixture
def signed_in(client):
    client.force_login(User.objects.create_user("reader"))
    return client


def test_a_stranger_is_sent_to_sign_in_and_gets_nothing_rendered(client):
    assert client.get("/").url == "/accounts/login/?next=/"
    assert client.post("/markdown/", ["a"], "application/json").status_code == 401


@pytest.mark.parametrize("path", ["/", "/accounts/tokens/", "/admin/", "/no-such-page/"])
def test_pages_may_load_only_what_this_server_ships(signed_in, path):
    policy = signed_in.get(path).headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


def test_nothing_is_suggested_that_needs_a_tool_the_user_lacks(signed_in):
    page = signed_in.get("/").text
    assert "Parquet" in page
    assert "Tokyo" not in page


def test_only_its_owner_can_export_a_conversation(signed_in):
    own, other = (
        Conversation.objects.create(user=User.objects.get_or_create(username=name)[0], title="<b>")
        for name in ("reader", "outsider")
    )
    assert signed_in.get(f"/c/{own.pk}/export/").text == "# \\<b\\>\n"
    assert signed_in.get(f"/c/{other.pk}/export/").status_code == 404


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (["# a", ""], 200),
        ({"text": "a"}, 400),
        ([None], 400),
        (["a" * MOST_MARKDOWN_CHARACTERS, "a"], 413),
    ],
)
def test_only_a_modest_list_of_texts_is_rendered(signed_in, body, status):
    assert signed_in.post("/markdown/", body, "application/json").status_code == status
