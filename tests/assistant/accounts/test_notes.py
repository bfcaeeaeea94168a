import pytest

from assistant.accounts.users import add_user
from tools.models import Note

pytestmark = pytest.mark.django_db


def test_people_see_and_delete_their_own_notes_only(client):
    ada, bob = add_user(name="ada"), add_user(name="bob")
    old = ada.notes.create(text="Parks on level 3")
    ada.notes.create(text="Likes <b>windows</b>")
    his = bob.notes.create(text="Bob's code")
    client.force_login(ada)

    page = client.post("/accounts/notes/", {"notes": [old.pk, his.pk, "x"]}, follow=True).text

    assert "Deleted 1 note." in page
    assert "Likes &lt;b&gt;windows" in page
    assert "level 3" not in page and "Bob" not in page
    assert Note.objects.count() == 2
