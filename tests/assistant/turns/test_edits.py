"""Editing a message, asking again and stepping between versions lose nothing and rerun nothing."""

import io
import json
from datetime import timedelta
from uuid import uuid4
from zipfile import ZipFile

import pytest
from django.utils import timezone

from assistant.conversations.learning import new_successes
from assistant.models import Message, Turn
from assistant.turns import events, recovery
from tests.support.desk import listed
from tests.support.model import Script
from tools.models import Call, StoredItem, Tool

MAIL = {"to": "kim@example.org", "body": "Hello"}


class Chat:
    """One conversation, whose messages are named by their text."""

    def __init__(self, person, text, **options):
        self.person, self.first = person, person.says(text, **options)
        self.id = self.first.conversation
        self.url = f"/api/conversations/{self.id}/"

    @property
    def messages(self):
        return self.person.reads(self.id)["messages"]

    @property
    def texts(self):
        return [message["text"] for message in self.messages]

    def id_of(self, text):
        return str(Message.objects.filter(conversation=self.id, text=text).last().id)

    def says(self, text, **fields):
        return self.person.says(text, to=self.id, **fields)

    def edits(self, old, text, headers=None, **fields):
        body = {"edits": self.id_of(old), "text": text, **fields}
        return self.person.hears("POST", f"{self.url}edit/", json=body, headers=headers)

    def retries(self, answer):
        return self.person.retries(self.id, answer=self.id_of(answer))

    def steps_to(self, text):
        return self.person.http.put(f"{self.url}branches/", json={"through": self.id_of(text)})


@pytest.fixture
def chat(alice, model):
    model.will(Script(text="A1"), Script(text="A2"))
    chat = Chat(alice, "Q1")
    chat.says("Q2")
    return chat


def sent(model, at=-1):
    return model.requests[at].body["messages"]


def test_an_edit_starts_a_branch_and_each_version_keeps_what_followed_it(chat, model):
    chat.edits("Q1", "Edited")

    assert chat.texts == ["Edited", "Done."] and "Q1" not in str(sent(model))
    assert chat.messages[0]["versions"] == [chat.id_of("Q1"), chat.id_of("Edited")]
    assert [m["text"] for m in chat.steps_to("Q1").json()["messages"]] == ["Q1", "A1", "Q2", "A2"]
    chat.says("Q3")
    assert "A2" in str(sent(model)) and "Edited" not in str(sent(model))
    chat.steps_to("Edited")
    assert chat.texts == ["Edited", "Done."]


def test_files_carry_over_even_without_text(alice, model):
    chat = Chat(alice, "Read", files=[("note.txt", b"Invoice 12")])
    files = chat.messages[0]["attachments"]

    assert chat.edits("Read", "").ending == "success"

    assert chat.messages[0]["attachments"] == files and "Invoice 12" in str(sent(model))
    assert alice.http.get(f"/api/attachments/{files[0]['id']}/").content == b"Invoice 12"
    assert alice.http.delete(chat.url).status_code == 204


def test_an_edit_removes_and_adds_files_and_the_old_version_keeps_its_own(alice, model, settings):
    settings.TOOLCRIB_MAX_ATTACHMENTS = 2
    chat = Chat(alice, "Read", files=[("wrong.txt", b"Salaries"), ("kept.txt", b"Invoice 12")])
    wrong, kept = files = chat.messages[0]["attachments"]

    def edit(*remove):
        form = {"edits": chat.id_of("Read"), "text": "Again", "remove": list(remove)}
        added = {"files": ("right.txt", b"Invoice 13")}
        return alice.hears("POST", f"{chat.url}edit/attachments/", data=form, files=added)

    assert "2 files at most" in edit().detail and edit(wrong["id"], str(uuid4())).status == 400
    assert chat.edits("Read", "", remove=[wrong["id"], kept["id"]]).status == 400
    assert StoredItem.objects.count() == 2
    model.will_call("run_code", code="print(file_2, file_3)\nfile_1")
    edit(wrong["id"])

    assert [file["name"] for file in chat.messages[0]["attachments"]] == ["kept.txt", "right.txt"]
    assert "Invoice 12 Invoice 13" in model.requests[-1].results[0]
    assert "Salaries" not in str(sent(model))
    assert chat.steps_to("Read").json()["messages"][0]["attachments"] == files


def test_unusable_edits_change_nothing(chat, alice, outsider):
    foreign = Chat(outsider, "Theirs").id_of("Theirs")

    assert chat.edits("A1", "Mine").status == chat.edits("Q1", " ").status == 400
    assert chat.edits("Q1", "Mine", edits=foreign).status == 404
    assert alice.retries(chat.id, answer=foreign).status == 404
    assert alice.http.put(f"{chat.url}branches/", json={"through": foreign}).status_code == 404
    assert chat.texts == ["Q1", "A1", "Q2", "A2"] and Turn.objects.count() == 3


def test_a_second_click_or_a_stale_tab_does_nothing(chat, model):
    first, again = (chat.edits("Q2", "Edited", {"Idempotency-Key": "k"}) for _ in "12")
    stale = {"message": chat.id_of("A2")}

    assert first.id == again.id and chat.edits("Q2", "Edited").status == 409
    assert chat.edits("Q1", "Other", **stale).status == chat.retries("A2").status == 409
    assert chat.says("Yes", **stale).status == 409 and len(model.requests) == 3
    assert chat.says("Yes", message=chat.id_of("A1")).status == 409
    assert chat.says("Yes", message=chat.id_of("Done.")).status == 200


def test_nothing_moves_while_a_turn_runs(chat, alice, model):
    model.will(Script(text="Slow", ending="stall"))
    with alice.opens("POST", f"{chat.url}retry/", json={"answer": chat.id_of("A1")}) as turn:
        turn.listen(until=lambda heard: heard.text)
        assert chat.texts == ["Q1"]
        assert chat.edits("Q1", "Edited").status == chat.steps_to("A1").status_code == 409
        alice.cancels(turn.id)
        turn.listen()

    assert chat.texts == ["Q1", "A1", "Q2", "A2"]


def test_an_earlier_answer_can_be_asked_for_again(chat, model):
    chat.retries("A1")

    assert chat.texts == ["Q1", "Done."] and len(chat.messages[1]["versions"]) == 2
    assert "A1" not in str(sent(model))
    chat.steps_to("A1")
    assert chat.texts == ["Q1", "A1", "Q2", "A2"]


@pytest.mark.parametrize(
    "nothing",
    [Script(text=" "), Script(status=401), Script(calls=[("send_mail", ["{"])], ending="drop")],
)
@pytest.mark.parametrize("answer", ["A1", "A2"])
def test_a_retry_that_comes_to_nothing_displaces_nothing(chat, model, nothing, answer):
    model.will(nothing)

    chat.retries(answer)

    assert chat.texts == ["Q1", "A1", "Q2", "A2"]


def test_a_dead_workers_reply_is_kept_beside_the_answer_it_was_to_replace(chat, alice, monkeypatch):
    question, end = Message.objects.get(text="Q1"), Message.objects.get(text="A2")
    turn = Turn.objects.create(
        user=alice.user,
        conversation=end.conversation,
        lease_until=timezone.now() - timedelta(hours=1),
        after=question.id,
        replaces=end.id,
    )
    said = events.Delta("text", str(uuid4()), "Half")
    monkeypatch.setattr(recovery.relay, "salvage", lambda turn: [said])

    assert recovery.reclaim(turn) and chat.texts == ["Q1", "A1", "Q2", "A2"]
    chat.steps_to("Half")
    assert chat.texts == ["Q1", "Half"]


def test_a_call_waits_through_a_step_and_is_withdrawn_by_an_edit(chat, alice, model, backend):
    model.will_call("send_mail", **MAIL)
    (approval,) = chat.edits("Q2", "Mail").approvals
    chat.steps_to("Q2")
    assert alice.approves(approval).states == ["running", "done"]
    assert chat.texts == ["Q1", "A1", "Mail", "", "Done."]

    model.will_call("send_mail", to="lee@example.org", body="Hi")
    (approval,) = chat.says("And Lee").approvals
    chat.edits("And Lee", "Thanks")
    assert alice.approves(approval).status == 409 and len(backend.ran) == 1
    assert "lee@" not in str(sent(model))


@pytest.mark.parametrize("how", ["edit", "retry"])
@pytest.mark.parametrize(("state", "told"), [("done", ": ran."), ("unknown", ": may have run.")])
def test_the_model_is_told_once_of_a_write_on_another_branch(
    chat, alice, model, backend, how, state, told
):
    model.will_call("find_invoices", client="Acme")
    model.will_call("send_mail", **MAIL)
    alice.approves(chat.says("Mail").approvals[0])
    Call.objects.filter(name="send_mail").update(state=state)

    chat.edits("Q2", "Edited") if how == "edit" else chat.retries("A2")
    first = sent(model)
    chat.says("Go on")

    assert f"send_mail {json.dumps(MAIL)}{told}" in str(first[-1]) and "Acme" not in str(first)
    assert first[:3] == sent(model, 1)[:3] and sent(model)[: len(first)] == first
    assert str(sent(model)).count("kim@") == 1 and len(backend.ran) == 2


def test_a_write_since_a_branch_was_left_is_told_after_its_cached_part(chat, alice, model):
    model.will_call("send_mail", **MAIL)
    alice.approves(chat.edits("Q1", "Mail").approvals[0])
    chat.steps_to("Q1")

    chat.says("Q3")

    assert sent(model)[:4] == sent(model, 1) and "kim@" in str(sent(model)[-1])


def test_a_long_text_does_not_crowd_out_the_rest_of_a_write(chat, alice, model):
    model.will_call("send_mail", body="Dear Kim. " * 100, to="kim@example.org")
    alice.approves(chat.says("Mail").approvals[0])

    chat.edits("Mail", "Edited")

    assert "kim@example.org" in str(sent(model)) and len(str(sent(model)[-1])) < 600


@pytest.mark.parametrize("from_code", [False, True])
def test_code_reads_a_result_only_on_its_own_branch(alice, model, backend, from_code):
    backend.body = json.dumps([{"id": n, "note": "x" * 80} for n in range(2000)])
    code = "rows = call('find_invoices', {'client': 'Acme'})\nsave('rows.txt', 'ab')"
    if from_code:
        model.will_call("run_code", code=code)
    else:
        model.will_call("find_invoices", client="Acme")
    chat, handle = Chat(alice, "Acme"), "file_1" if from_code else "result_1"

    model.will_call("run_code", code=f"len({handle})")
    chat.edits("Acme", "Birch")
    assert f"there is no {handle} here" in model.requests[-1].results[-1]

    chat.steps_to("Acme")
    model.will_call("run_code", code=f"len({handle})")
    chat.says("How many?")
    assert model.requests[-1].results[-1] == ("2" if from_code else "2000")


def test_a_turn_says_where_its_branch_now_ends(chat, model):
    model.will(Script(status=401), Script(text=" "), Script(status=401))

    for act in (lambda: chat.says("Q3"), lambda: chat.says("Q4"), lambda: chat.retries("A1")):
        assert act().custom("usage")[0]["last_message"] == chat.messages[-1]["id"]


def test_sending_outside_waits_after_a_read_on_another_branch(alice, model, grant):
    grant([listed("fetch_page", readOnlyHint=True)], source="web")
    Tool.objects.filter(name="fetch_page").update(sends_outside=True)
    model.will_call("find_invoices", client="Acme")
    chat = Chat(alice, "Invoices")
    model.will_call("fetch_page", text="news")

    assert chat.edits("Invoices", "News").states == ["waiting"]


def test_a_call_is_learned_with_the_request_on_its_branch(chat, model):
    model.will_call("find_invoices", client="Acme")

    chat.retries("A1")

    assert [success[-1] for success in new_successes()] == ["Q1"]


def test_exports_say_which_branch_they_hold_and_the_full_one_has_all(chat, alice):
    chat.edits("Q2", "Edited")

    markdown = alice.http.get(f"/c/{chat.id}/export/").text
    archive = ZipFile(io.BytesIO(alice.http.get(f"/c/{chat.id}/export/?files").content))
    whole = json.loads(archive.read("conversation.json"))

    assert "Version 2 of 2" in markdown and "other versions" in markdown and "Q2" not in markdown
    assert [message["text"] for message in whole["other_messages"]] == ["Q2", "A2"]
    assert whole == alice.http.get(f"{chat.url}branches/").json()
