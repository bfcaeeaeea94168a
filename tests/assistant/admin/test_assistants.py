"""An assistant, from its page in the admin to what its people see."""

import pytest
from django.contrib.auth.models import Group

from tests.assistant.admin.helpers import staff_with, submit
from tools.models import Assistant, Source, Tool

LIST = "/admin/tools/assistant/"


@pytest.fixture
def page(alice, root):
    """The change page of an assistant that was added in the admin."""
    fields = {
        "name": "helpdesk",
        "title": "Help desk",
        "prompt": "Be the desk.\nBe brief.",
        "model": "anthropic:scripted",
        "suggestions": "Mail Kim\n\n Who is on duty? ",
        "tools": "send_mail",
        "groups": [Group.objects.get(name="desk").pk],
    }
    assert submit(root, f"{LIST}add/", **fields).status_code == 302
    return f"{LIST}{Assistant.objects.get().pk}/change/"


def tools_of(person, **query):
    response = person.http.get("/api/tools/", params=query)
    return response.is_success and [tool["name"] for tool in response.json()["results"]]


def test_its_people_are_offered_it_with_its_tools(page, alice, outsider):
    assert alice.http.get("/api/me/").json()["assistants"] == [
        {
            "name": "helpdesk",
            "title": "Help desk",
            "model": "anthropic:scripted",
            "suggestions": ["Mail Kim", "Who is on duty?"],
        }
    ]
    assert tools_of(alice, assistant="helpdesk") == ["send_mail"] and len(tools_of(alice)) == 2
    assert outsider.http.get("/api/me/").json()["assistants"] == []
    assert tools_of(outsider, assistant="helpdesk") is False


def test_conversations_follow_a_rename_and_are_read_only_once_it_is_off(page, root, alice, model):
    id = alice.says("Hello", assistant="helpdesk").conversation
    edit = {"edits": alice.reads(id)["messages"][0]["id"], "text": "Hi"}
    submit(root, page, name="desk", title="Front desk")

    (listed,) = alice.http.get("/api/conversations/").json()["results"]
    assert (listed["assistant"], listed["assistant_title"]) == ("desk", "Front desk")
    assert alice.hears("POST", f"/api/conversations/{id}/edit/", json=edit).status == 200
    assert (
        "find_invoices" not in str(model.requests[-1].body) and not alice.reads(id)["is_read_only"]
    )
    assert "Be the desk." in str(model.requests[-1].body)

    submit(root, page, enabled=False)
    step = alice.http.put(f"/api/conversations/{id}/branches/", json={"through": edit["edits"]})
    assert step.json()["is_read_only"] and step.json()["assistant_title"] == "Front desk"
    assert alice.hears("POST", f"/api/conversations/{id}/edit/", json=edit).status == 409
    assert alice.retries(id).status == 409

    Assistant.objects.all().delete()
    Assistant.objects.create(name="helpdesk", everyone=True, all_tools=True)
    assert alice.reads(id)["is_read_only"] and alice.reads(id)["assistant_title"] == "helpdesk"


def test_the_form_refuses_mistakes_and_keeps_what_was_not_touched(page, root):
    for mistake in ({"model": "nothing"}, {"suggestions": "\n".join("abcdefg")}, {"tools": "mail"}):
        assert submit(root, page, **mistake).status_code == 200
    Assistant.objects.update(model="gone", suggestions=["Two\nlines"])

    assert "Its model is gone" in root.get(LIST).text
    assert submit(root, page, title="Desk").status_code == 302
    assert Assistant.objects.values_list("model", "suggestions").get() == ("gone", ["Two\nlines"])
    submit(root, page, suggestions="", model="")
    assert Assistant.objects.values_list("model", "suggestions").get() == ("", [])
    assert "Be the desk." in staff_with("view_assistant").get(page).text


def test_an_assistant_whose_people_can_use_none_of_its_tools_is_marked(page, root, alice):
    assistant, mail = Assistant.objects.get(), Tool.objects.get(name="send_mail")

    def says(state):
        return all(f">{state}</span>" in root.get(url).text for url in (LIST, page))

    assert says("Enabled")
    mail.groups.clear()
    assert says("No usable tool for desk")
    mail.users.add(alice.user)
    assert says("Enabled")
    assistant.groups.create(name="new")
    assert says("No usable tool for new")
    mail.groups.add(Group.objects.get(name="new"))
    assert says("Enabled")
    Tool.objects.filter(pk=mail.pk).update(enabled=False)
    assert says("No usable tool for desk, new")
    assistant.groups.clear()
    assert says("For nobody")
    Assistant.objects.update(everyone=True)
    assert says("No usable tool")
    submit(root, page, tools="")
    assert says("No tools chosen")


def test_saving_an_outdated_copy_of_a_source_does_not_undo_its_rename(page):
    Assistant.objects.update(tools=["source:desk"])
    outdated, source = Source.objects.get(name="desk"), Source.objects.get(name="desk")
    source.name = "office"
    source.save()

    outdated.save(update_fields=["url"])

    assert Assistant.objects.get().tools == ["source:office"]


def test_a_source_that_is_renamed_to_a_deleted_ones_name_does_not_join_it(page, alice):
    Assistant.objects.update(tools=["source:deleted"])
    source = Source.objects.get(name="desk")
    source.name = "deleted"
    source.save()

    assert tools_of(alice, assistant="helpdesk") == [] and len(tools_of(alice)) == 2
