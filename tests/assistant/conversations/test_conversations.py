"""Listing, searching, renaming and deleting conversations."""

from datetime import timedelta

import pytest
from django.core.files.storage import default_storage
from django.utils import timezone
from markdown_it import MarkdownIt

from assistant import tasks
from assistant.models import Attachment, Conversation, Message
from tests.support.chat import eventually
from tests.support.model import Script
from tools.models import Call


def titles(person, **query):
    listing = person.http.get("/api/conversations/", params=query).json()
    return [conversation["title"] for conversation in listing["results"]]


def test_the_list_is_mine_recent_first_and_searchable(alice, outsider):
    older = alice.says("Trip to Lima").conversation
    alice.says("Taxes " * 30)
    alice.says("Pack 100% wool", to=older)

    assert titles(alice) == ["Trip to Lima", ("Taxes " * 10).strip() + "…"]
    assert titles(alice, q="100% WOOL") == ["Trip to Lima"]
    assert titles(outsider) == titles(outsider, q="Lima") == []


def test_only_the_owner_reads_renames_or_deletes(alice, outsider):
    path = f"/api/conversations/{alice.says('Hello').conversation}/"

    for method in ("GET", "PATCH", "DELETE"):
        assert outsider.http.request(method, path, json={"title": "Mine"}).status_code == 404
    assert alice.http.patch(path, json={"title": "Greeting"}).json()["title"] == "Greeting"
    assert titles(alice) == ["Greeting"]


def test_deleting_removes_text_and_files_and_voids_approvals(alice, model, backend):
    model.will_call("find_invoices", client="Secret Ltd")
    model.will_call("send_mail", to="kim@example.org", body="Secret")
    turn = alice.says("Secret", files=[("secret.txt", b"Secret")])
    stored = Attachment.objects.get().stored.content.name

    alice.http.delete(f"/api/conversations/{turn.conversation}/").raise_for_status()

    assert not Message.objects.exists() and not default_storage.exists(stored)
    assert "Secret" not in str(list(Call.objects.values())) and Call.objects.count() == 2
    assert alice.approves(turn.approvals[0]).status == alice.resumes(turn.id).status == 404


def test_deleting_stops_a_running_turn(alice, model):
    model.will(Script(text="Well", ending="stall"))

    with alice.starts("Hello") as turn:
        turn.listen(until=lambda heard: heard.text)
        alice.http.delete(f"/api/conversations/{turn.conversation}/").raise_for_status()

        assert turn.listen().ending == "cancelled"
    eventually(lambda: model.streams_open == 0)
    assert not Message.objects.exists()


def test_deleting_a_user_removes_all_that_they_said(alice, model):
    model.will_call("find_invoices", client="Acme")
    alice.says("Invoices", files=[("a.txt", b"Text")])
    stored = Attachment.objects.get().stored.content.name

    alice.user.delete()

    assert not (Message.objects.exists() or default_storage.exists(stored))
    assert not any(
        word in str(list(Call.objects.values())) for word in ("Acme", "receipt", "alice")
    )


def test_retention_deletes_only_old_conversations_and_only_when_set(alice, settings):
    old = alice.says("Old").conversation
    alice.says("New")
    Conversation.objects.filter(pk=old).update(updated=timezone.now() - timedelta(days=31))
    tasks.expire()
    assert titles(alice) == ["New", "Old"]

    settings.TOOLCRIB_RETENTION_DAYS = 30
    tasks.expire()

    assert titles(alice) == ["New"]


def test_search_finds_words_apart_and_file_names_and_shows_the_match(alice):
    trip = alice.says("Trip to Lima", files=[("itinerary.txt", b"Day one")]).conversation
    alice.says("First " * 30 + "pack the alpaca wool " + "last " * 30, to=trip)
    alice.says("Wool prices")

    def matches(q):
        listing = alice.http.get("/api/conversations/", params={"q": q}).json()
        return {row["title"]: row["match"] for row in listing["results"]}

    assert matches("lima ITINERARY") == {"Trip to Lima": "itinerary.txt"}
    assert matches("wool llama") == {}
    assert matches("") == {"Trip to Lima": "", "Wool prices": ""}
    [excerpt] = matches("wool lima alpaca").values()
    assert excerpt.startswith("…") and "pack the alpaca wool" in excerpt[:50] and len(excerpt) < 130


@pytest.mark.parametrize(
    "stopped",
    ["```py\nx = 1", "~~~~\n~~~", "1. Run\n   ```\n   ls", "<!-- note", "<pre>", "```\nwhole\n```"],
)
def test_a_block_left_open_does_not_swallow_the_rest_of_an_export(alice, model, stopped):
    model.will_say(stopped)
    conversation = alice.says("Code").conversation
    alice.says("Go on", to=conversation)

    exported = alice.http.get(f"/c/{conversation}/export/").text

    assert stopped in exported
    tokens = MarkdownIt().parse(exported)
    assert [token.tag for token in tokens if token.type == "heading_open"] == ["h1"] + ["h2"] * 4


def test_search_finds_a_file_that_code_saved(alice, outsider, model):
    model.will_call("run_code", code="save('walrus' + '-count.csv', 'a,b')")
    alice.says("Count them")

    assert titles(alice, q="walrus-count") == ["Count them"]
    assert titles(outsider, q="walrus-count") == []


@pytest.mark.parametrize(
    ("ending", "remark"),
    [("stall", "was stopped"), ("drop", "failed before it ended"), ("cut_off", "was cut off")],
)
def test_an_export_marks_an_answer_that_is_not_whole_until_it_is_replaced(
    alice, model, ending, remark
):
    model.will(Script(text="The total is 1", ending=ending))
    with alice.starts("Total?") as turn:
        turn.listen(until=lambda heard: heard.text)
        export = f"/c/{turn.conversation}/export/"
        if ending == "stall":
            assert "still being written" in alice.http.get(export).text
            alice.cancels(turn.id)
        turn.listen()
    alice.says("Thanks", to=turn.conversation)

    exported = alice.http.get(export).text
    assert exported.index("The total") < exported.index(remark) < exported.index("Thanks")
    assert exported.count("> **") == 1

    alice.retries(turn.conversation, answer=alice.reads(turn.conversation)["messages"][1]["id"])
    assert "> **" not in alice.http.get(export).text


def test_an_export_says_why_a_message_has_no_answer(alice, model):
    model.will(Script(status=401))
    assert "API key" in alice.http.get(f"/c/{alice.says('Hello').conversation}/export/").text


def test_a_turn_is_found_by_its_idempotency_key_and_only_by_its_user(alice, outsider):
    body, key = {"text": "Hello"}, {"Idempotency-Key": "k1"}
    turn = alice.hears("POST", "/api/conversations/", json=body, headers=key)

    def found(person, key):
        return person.http.get("/api/turns/", params={"key": key}).json()["results"]

    assert found(alice, "k1") == [{"id": turn.id, "conversation": turn.conversation}]
    assert found(alice, "k2") == found(outsider, "k1") == []


def test_a_refusal_says_what_it_is_about(alice):
    path = f"/api/conversations/{alice.says('Hello').conversation}/"

    def said(method, path, **options):
        [[sentence]] = alice.http.request(method, path, **options).json()["errors"].values()
        return sentence

    assert said("PATCH", path, json={"title": " "}) == "The title is empty."
    assert said("POST", f"{path}messages/", json={"text": "a\0b"}).startswith("The message has an")
    too_long = said("GET", "/api/conversations/", params={"q": "w" * 201})
    assert too_long == "The search is too long. The limit is 200."
