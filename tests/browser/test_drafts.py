"""What is typed or attached belongs to one conversation, and is not lost."""

import json

from playwright.sync_api import expect

from tests.browser.site import TOUCH
from tests.support.chat import Person


def go(chat, name):
    chat.page.get_by_role("link", name=name, exact=True).first.click()
    expect(chat.page.locator("#title")).to_have_text(name)


def test_a_file_stays_in_the_conversation_where_it_was_attached(chat, model):
    chat.says("Salaries")
    chat.attaches("pay.txt")
    go(chat, "New chat")
    expect(chat.page.locator("#files li")).to_have_count(0)
    chat.says("Something else")
    assert "pay.txt" not in json.dumps(model.requests[-1].body)
    go(chat, "Salaries")
    expect(chat.button("Remove pay.txt")).to_be_visible()


def test_an_attached_file_outlasts_a_reload_and_is_not_kept_once_sent(chat, model):
    chat.attaches("plan.txt", "spare.txt")
    chat.button("Remove spare.txt").click()
    chat.reloads_with_files_kept(1)
    chat.says("Read this")
    assert "In plan.txt" in json.dumps(model.requests[0].body)
    assert chat.files_kept() == 0


def test_every_file_that_is_too_large_is_named_before_any_is_uploaded(chat, model, tmp_path):
    for name, size in (("film.txt", 150_000_000), ("note.txt", 10), ("scan.txt", 21_000_000)):
        with (tmp_path / name).open("wb") as file:
            file.truncate(size)
    chat.page.locator("#picker").set_input_files(sorted(tmp_path.glob("*.txt")))
    chat.button("Send").click()
    expect(chat.problem).to_contain_text("limit of 20 MB")
    assert [line.split()[0] for line in chat.problem.inner_text().strip().splitlines()] == [
        "film.txt",
        "scan.txt",
    ]
    expect(chat.page.locator("#files li")).to_have_count(3)


def test_a_message_that_is_uploading_is_there_on_coming_back(chat, model):
    chat.says("Elsewhere")
    held = []
    chat.page.route("**/attachments/", lambda route: held.append(route))
    go(chat, "New chat")
    for title, answers in (("New chat", 1), ("Read this", 2)):
        chat.attaches("slow.txt")
        chat.box.fill("Read this")
        chat.box.press("Enter")
        go(chat, "Elsewhere")
        expect(chat.box).to_have_value("")
        go(chat, title)
        expect(chat.page.get_by_text("Uploading…")).to_be_visible()
        expect(chat.box).to_have_value("Read this")
        held.pop().continue_()
        expect(chat.page.locator(".prose")).to_have_text(["Done."] * answers)
        expect(chat.box).to_have_value("")
        expect(chat.page.locator("#files li")).to_have_count(0)


def test_text_for_a_deleted_conversation_joins_the_new_chats(site, chat):
    chat.says("Doomed")
    address = chat.page.url.replace("/c/", "/api/conversations/")
    go(chat, "New chat")
    chat.box.fill("One thought")
    go(chat, "Doomed")
    chat.attaches("private.txt")
    chat.box.fill("Another")
    Person(site.http.base_url, site.tokens["alice"]).http.delete(address).raise_for_status()
    chat.button("Send").click()
    expect(chat.problem).to_contain_text("deleted")
    expect(chat.box).to_have_value("One thought\nAnother")
    expect(chat.page.locator("#files li")).to_have_count(0)


def test_send_stays_on_a_phones_screen_with_many_files(site, session, model):
    with site.visit(session, **TOUCH) as chat:
        chat.open()
        chat.attaches(*(f"Minutes of the meeting, number {n}.txt" for n in range(20)))
        chat.box.fill("A line\n" * 30)
        expect(chat.button("Send")).to_be_in_viewport(ratio=1)
        chat.page.set_viewport_size({"width": 375, "height": 380})  # With the keyboard up.
        expect(chat.button("Send")).to_be_in_viewport(ratio=1)
