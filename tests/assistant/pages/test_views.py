import pytest

from tests.support.rows import new_conversation
from tools.models import User

pytestmark = pytest.mark.django_db


@pytest.fixture
def signed_in(client):
    client.force_login(User.objects.create_user("reader"))
    return client


def test_a_stranger_is_sent_to_sign_in(client):
    assert client.get("/").url == "/accounts/login/?next=/"


def test_a_tab_that_shows_someone_else_is_refused(signed_in):
    reader = User.objects.get(username="reader")

    def change_as(shown):
        headers = {"X-Toolcrib-User": str(shown)}
        body = {"tools_enabled": False}
        return signed_in.patch("/api/me/", body, "application/json", headers=headers).status_code

    assert change_as(reader.pk + 1) == 412
    assert User.objects.get(pk=reader.pk).tools_enabled is None
    assert change_as(reader.pk) == 200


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
        new_conversation(User.objects.get_or_create(username=name)[0], title="<b>")
        for name in ("reader", "outsider")
    )
    assert signed_in.get(f"/c/{own.pk}/export/").text == "# \\<b\\>\n"
    assert signed_in.get(f"/c/{other.pk}/export/").status_code == 404
