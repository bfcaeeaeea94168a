import re

import pytest
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Permission

from tests.tools.credentials.helpers import SECRET, desk, enter, sent
from tools.models import Credential, Source, User

pytestmark = pytest.mark.django_db


@pytest.fixture
def staff(client):
    user = User.objects.create(username="staff", is_staff=True)
    user.user_permissions.set(Permission.objects.filter(codename="change_source"))
    client.force_login(user)
    return client


def save(client, source, *, url=None, **credential):
    stored = Credential.objects.filter(source=source).first()
    inline = {"TOTAL_FORMS": 1, "INITIAL_FORMS": int(bool(stored)), "0-source": source.pk}
    inline |= {"0-id": stored.pk if stored else ""} | {f"0-{k}": v for k, v in credential.items()}
    fields = {f"credential-{name}": value for name, value in inline.items()}
    fields |= {"name": source.name, "url": url or source.url, "_continue": ""}
    return client.post(f"/admin/tools/source/{source.pk}/change/", fields, follow=True)


def test_a_secret_is_entered_once_and_never_shown(staff, backend):
    source = desk(backend)

    page = save(staff, source, kind="bearer", secret=SECRET, extras="X-Key=sesame-too").text
    save(staff, source, kind="bearer")

    assert "a secret, X-Key" in page
    assert "sesame" not in f"{page}{list(LogEntry.objects.values())}"
    assert sent(backend) == f"Bearer {SECRET}"


def test_a_source_moves_to_another_host_only_with_a_new_secret(staff, backend, elsewhere):
    source = desk(backend)
    enter(source, kind="bearer", secret=SECRET)

    assert "Enter the secret" in save(staff, source, url=elsewhere.url, kind="bearer").text
    assert sent(backend) == f"Bearer {SECRET}"

    save(staff, source, url=elsewhere.url, kind="bearer", secret="another")
    assert sent(elsewhere) == "Bearer another"


def test_only_a_superuser_sets_a_commands_environment(staff):
    source = Source.objects.create(name="time", kind="mcp", config={"command": "mcp-server-time"})
    before = enter(source, extras="TZ=UTC").sealed

    assert staff.get(f"/admin/tools/source/{source.pk}/change/").status_code == 200
    assert save(staff, source, extras="TZ=Asia/Tokyo").status_code == 403
    assert Credential.objects.get().sealed == before


def test_a_page_left_open_does_not_undo_a_new_credential(staff, backend):
    source = desk(backend)
    page = save(staff, source, kind="user_token").text
    version = re.search(r'name="credential-0-_version" value="(\w+)"', page)[1]
    save(staff, source, kind="bearer", secret=SECRET, _version=version)

    stale = save(staff, source, kind="user_token", _version=version)

    assert "changed after you opened the page" in stale.text
    assert sent(backend) == f"Bearer {SECRET}"
