"""Editing a message, asking again, and stepping between the versions."""

import pytest
from playwright.sync_api import expect

from tests.support.chat import Person
from tests.support.model import Script


@pytest.fixture
def said(chat, model):
    """The texts on the page, after two exchanges."""
    model.will(Script(text="A1"), Script(text="A2"))
    chat.says("Q1")
    chat.says("Q2 on walruses")
    return chat.page.locator(".bubble, .prose")


def write_edit(chat, at, text):
    chat.page.get_by_role("button", name="Edit this").nth(at).click()
    chat.page.get_by_label("New version").fill(text)


def test_an_edit_is_sent_once_and_the_old_version_can_be_gone_on_with(chat, model, said):
    write_edit(chat, 0, "Edited")
    assert chat.serious_findings() == []
    chat.button("Send again").dblclick()
    expect(said).to_have_text(["Edited", "Done."])
    expect(chat.page.locator(".versions")).to_have_text("2 / 2")

    chat.button("Previous version").click()
    expect(chat.button("Next version")).to_be_focused()
    chat.says("Q3")
    chat.page.reload()
    expect(said).to_have_text(["Q1", "A1", "Q2 on walruses", "A2", "Q3", "Done."])
    assert len(model.requests) == 4


def test_an_earlier_answer_is_given_again_and_a_search_reaches_the_old_branch(chat, model, said):
    model.will(Script(text=" "), Script(text="Another."))
    again = chat.page.get_by_role("button", name="Answer again")
    again.first.click()
    expect(chat.turn).to_contain_text("The earlier answer was kept.")
    again.last.click()
    expect(said).to_have_text(["Q1", "Another."])
    expect(chat.page.locator(".versions")).to_have_text("3 / 3")

    chat.page.get_by_label("Search conversations").fill("walruses")
    chat.page.locator(".match").first.click()
    expect(said).to_have_text(["Q1", "A1", "Q2 on walruses", "A2"])


def test_a_stale_tab_keeps_its_text_and_sends_nothing_to_another_branch(site, chat, model, said):
    elsewhere, id = Person(site.http.base_url, site.tokens["alice"]), chat.page.url.split("/")[-2]
    elsewhere.retries(id)
    chat.box.fill("Yes, do that")
    chat.box.press("Enter")
    expect(said).to_have_text(["Q1", "A1", "Q2 on walruses", "Done."])
    expect(chat.box).to_have_value("Yes, do that")

    write_edit(chat, 0, "Edited")
    elsewhere.says("Q3", to=id)
    chat.button("Send again").click()
    expect(said.last).to_have_text("Done.")
    expect(chat.page.locator(".bubble").last).to_have_text("Q3")
    expect(chat.problem).to_contain_text("moved on")
    expect(chat.page.get_by_label("New version")).to_have_value("Edited")
    assert len(model.requests) == 4


def test_a_typed_edit_outlasts_a_reload_and_another_tabs_edit(site, chat, model, said):
    elsewhere, id = Person(site.http.base_url, site.tokens["alice"]), chat.page.url.split("/")[-2]
    write_edit(chat, 1, "Mine")
    theirs = {"edits": elsewhere.reads(id)["messages"][2]["id"], "text": "Theirs"}
    elsewhere.hears("POST", f"/api/conversations/{id}/edit/", json=theirs)
    chat.page.reload()
    expect(chat.page.get_by_label("New version")).to_have_value("Mine")
    chat.button("Send again").click()
    expect(said).to_have_text(["Q1", "A1", "Mine", "Done."])
    expect(chat.page.locator(".versions")).to_have_text("3 / 3")


def test_a_call_still_waits_after_a_look_at_another_version(chat, model, backend, said):
    model.will_call("send_mail", to="bob@example.org", body="Hi")
    write_edit(chat, 1, "Tell Bob")
    chat.page.keyboard.press("Enter")
    expect(chat.call).to_have_attribute("data-state", "waiting")
    chat.button("Previous version").click()
    expect(chat.answer).to_have_text("A2")
    chat.button("Next version").click()
    chat.button("Approve").click()
    expect(chat.answer).to_have_text("Done.")
    assert len(backend.ran) == 1


def test_an_edit_changes_files_and_arrives_once_though_its_response_is_lost(chat, model):
    chat.attaches("kept.txt", "wrong.txt")
    chat.says("Compare these")
    write_edit(chat, 0, "Compare those")
    chat.button("Remove wrong.txt").click()
    with chat.page.expect_file_chooser() as chooser:
        chat.button("Attach to this version").click()
    chooser.value.set_files({"name": "right.txt", "mimeType": "text/plain", "buffer": b"Right"})
    chat.loses("/edit/")
    chat.button("Send again").click()

    files = chat.page.locator(".question .files a bdi")
    expect(files).to_have_text(["kept.txt", "right.txt"])
    expect(chat.answer).to_have_text("Done.")
    chat.button("Previous version").click()
    expect(files).to_have_text(["kept.txt", "wrong.txt"])
    assert len(model.requests) == 2 and "wrong.txt" not in str(model.requests[1].body)


def test_an_edit_that_only_changes_files_outlasts_a_reload(chat, model):
    chat.attaches("kept.txt", "wrong.txt")
    chat.says("Compare these")
    write_edit(chat, 0, "Compare these")
    chat.button("Remove wrong.txt").click()
    right = {"name": "right.txt", "mimeType": "text/plain", "buffer": b"The right one"}
    chat.page.locator(".editor [type=file]").set_input_files(right)
    chat.reloads_with_files_kept(1)
    expect(chat.page.locator(".editor .files bdi")).to_have_text(["kept.txt", "right.txt"])
    chat.button("Send again").click()
    expect(chat.page.locator(".question .files a bdi")).to_have_text(["kept.txt", "right.txt"])
    chat.waits()
    assert "The right one" in str(model.requests[1].body)


def test_escape_closes_the_editor_only_if_nothing_would_be_lost(chat):
    chat.says("Q1")
    editor = chat.page.get_by_label("New version")
    write_edit(chat, 0, "Q1, rewritten at length")
    editor.press("Escape")
    expect(chat.button("Cancel")).to_be_focused()
    expect(editor).to_have_value("Q1, rewritten at length")
    editor.fill("Q1")
    editor.press("Escape")
    expect(editor).to_have_count(0)
