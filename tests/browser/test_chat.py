"""Everyday chat."""

import json
import os
import re

from markdown_it import MarkdownIt
from playwright.sync_api import expect

from tests.browser.site import PHONE, chromium_only
from tests.browser.test_markdown import HOSTILE
from tests.support.chat import Person
from tests.support.model import Script

ANSWER = """## Formats

Plain words, **bold ones** and `code`, then a [link](https://example.org/).

1. First
2. Second

| Format | Size |
|---|--:|
| CSV | 120 |

```python
def size(path):
    return path.stat().st_size
```

That is all."""

DROP_OR_PASTE = """(box, [kind, name]) => {
    const data = new DataTransfer();
    data.items.add(new File([`inside ${name}`], name));
    const options = { bubbles: true, cancelable: true, dataTransfer: data, clipboardData: data };
    box.dispatchEvent(new (kind === "drop" ? DragEvent : ClipboardEvent)(kind, options));
}"""


def test_an_answer_streams_as_markdown_with_its_reasoning_folded(chat, model):
    assert chat.serious_findings() == []
    model.will(Script(reasoning="Let me compare.", text=ANSWER, pause=0.02))
    chat.page.get_by_role("button", name="Compare CSV").click()
    expect(chat.answer.locator("p").last).to_have_text("That is all.")
    chat.waits()
    expect(chat.answer.get_by_role("cell")).to_have_text(["CSV", "120"])
    expect(chat.page.get_by_text("Let me compare.")).to_be_hidden()
    chat.button("Copy code").click()
    assert chat.pastes()[0] == "def size(path):\n    return path.stat().st_size"
    assert chat.serious_findings() == []
    assert "Europe/Lisbon" in json.dumps(model.requests[0].body)

    streamed = chat.answer.inner_text()
    chat.page.reload()
    assert chat.answer.inner_text() == streamed


def test_reloading_mid_answer_picks_the_stream_up(chat, model, pen):
    model.will_call("world_clock")
    model.will(Script(text="Let me **look**.", calls=[("find_invoices", iter(pen.get, None))]))
    pen.put('{"client": "Ac')
    chat.starts("Find the invoices")
    expect(chat.call).to_contain_text("Ac")
    chat.page.reload()
    expect(chat.call.locator(".string.open")).to_have_text("Ac")
    pen.put('me"}')
    pen.put(None)
    expect(chat.page.locator(".prose")).to_have_text(["Let me look.", "Done."])
    expect(chat.page.locator(".call")).to_have_count(2)
    assert len(model.requests) == 3


@chromium_only("Over BiDi, a route does not get the body of a request.")
def test_a_dropped_stream_goes_on_from_where_it_was(chat, model):
    def cut_short(route):
        frames = route.fetch().text().split("\n\n")
        kept = next(index for index, frame in enumerate(frames) if "two" in frame)
        route.fulfill(body="\n\n".join(frames[: kept + 1]) + '\n\ndata: {"ty')

    chat.page.route("**/api/conversations/", cut_short)
    model.will_say("One two three four.", pause=0.06)
    chat.says("Count")
    expect(chat.answer).to_have_text("One two three four.")


def test_an_answer_can_be_stopped_and_asked_of_another_model(chat, model):
    model.will(Script(text="It began", ending="stall"), Script(text="It ended."))
    chat.starts("Tell a story")
    expect(chat.answer).to_have_text("It began")
    chat.button("Stop").click()
    expect(chat.turn).to_contain_text("Stopped")
    chat.page.get_by_label("Model").select_option("anthropic:scripted-too")
    chat.button("Answer again").click()
    expect(chat.page.locator(".prose")).to_have_text(["It ended."])
    assert model.requests[-1].wire == "anthropic"


def test_after_approve_the_picked_model_answers_and_escape_stops_it(chat, model):
    model.will_call("send_mail", to="bob@example.org", body="Hi")
    model.will(Script(text="It was sent", ending="stall"))
    chat.says("Tell Bob")
    chat.page.get_by_label("Model").select_option("anthropic:scripted-too")
    chat.button("Approve").click()
    expect(chat.answer).to_have_text("It was sent")
    assert model.requests[-1].wire == "anthropic"

    chat.button("Rename, export or delete").click()
    chat.page.keyboard.press("Escape")  # This one closes the menu.
    expect(chat.button("Rename")).to_be_hidden()
    expect(chat.turn).not_to_contain_text("Stop")
    chat.page.keyboard.press("Escape")
    expect(chat.turn).to_contain_text("Stopped")


def test_escape_stops_an_answer_that_the_server_has_yet_to_begin(chat, model):
    model.will(Script(text="It began", ending="stall"))
    chat.box.fill("Tell a story")
    escape = "box.dispatchEvent(new KeyboardEvent('keydown', { key: 'Escape', bubbles: true }))"
    chat.box.evaluate(f"box => (box.form.requestSubmit(), {escape})")
    expect(chat.turn).to_contain_text("Stopped")


def test_a_refusal_is_in_plain_words(chat):
    chat.says("Hello")
    chat.button("Rename, export or delete").click()
    chat.button("Rename").click()
    chat.page.get_by_label("Title").fill("  ")
    chat.page.keyboard.press("Enter")
    expect(chat.problem).to_have_text("The title is empty.")
    chat.page.context.clear_cookies(name="csrftoken")
    chat.box.fill("Again")
    chat.box.press("Enter")
    expect(chat.problem).to_contain_text("Reload, then try again.")


def test_a_failed_turn_says_why_and_can_be_tried_again(chat, model):
    model.will(Script(status=401))
    chat.says("Hello")
    expect(chat.turn.locator(".error")).to_contain_text("API key")
    chat.button("Try again").click()
    expect(chat.answer).to_have_text("Done.")
    expect(chat.page.locator(".error")).to_have_count(0)


@chromium_only("Firefox puts no files in a paste that a script makes.")
def test_files_go_by_button_drop_and_paste_and_a_refusal_loses_nothing(chat, model):
    with chat.page.expect_file_chooser() as choosing:
        chat.button("Attach files").click()
    choosing.value.set_files({"name": "broken.pdf", "mimeType": "", "buffer": b"%PDF-1.7\0\xff"})
    chat.box.evaluate(DROP_OR_PASTE, ["drop", "dropped.txt"])
    chat.box.evaluate(DROP_OR_PASTE, ["paste", "pasted.txt"])
    chat.box.fill("Read these")
    chat.button("Send").click()
    expect(chat.problem).to_have_text(re.compile(r"^\W?broken.pdf"))  # With no field's name.
    expect(chat.box).to_have_value("Read these")
    assert chat.serious_findings() == []
    assert model.requests == []

    chat.button("Remove broken.pdf").click()
    expect(chat.problem).to_be_empty()
    chat.button("Send").click()
    expect(chat.answer).to_have_text("Done.")
    expect(chat.box).to_have_value("")
    sent = json.dumps(model.requests[0].body)
    assert "inside dropped.txt" in sent
    assert "inside pasted.txt" in sent
    with chat.page.expect_download() as download:
        chat.page.get_by_role("link", name="pasted.txt").click()
    assert download.value.path().read_text() == "inside pasted.txt"


@chromium_only("Firefox sends the file as it is now.")
def test_a_file_saved_again_since_it_was_attached_is_named(chat, tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("First draft")
    os.utime(path, (1e9, 1e9))
    chat.page.locator("#picker").set_input_files(path)
    expect(chat.button("Remove notes.txt")).to_be_visible()
    path.write_text("Second draft")
    chat.box.fill("Read this")
    chat.button("Send").click()
    expect(chat.problem).to_contain_text("notes.txt has changed")
    expect(chat.box).to_have_value("Read this")


def test_a_suggestion_keeps_what_was_typed(chat):
    chat.box.fill("In French:")
    chat.page.locator("[data-suggestion^='Compare CSV']").click()
    expect(chat.box).to_have_value("In French:\nCompare CSV and Parquet in a table.")


def test_whatever_a_user_model_or_tool_says_stays_text(chat, model, backend):
    markup = f"<img src={backend.url}/pixel onerror=alert(1)><script>alert(1)</script>"
    backend.body = markup
    model.will_call("find_invoices", client=markup)
    image = f"![x]({backend.url}/pixel)"
    model.will(Script(reasoning=markup, text="\n\n".join([*HOSTILE, markup, image, "The end."])))
    chat.says(markup)
    chat.call.locator("summary").click()
    expect(chat.call.locator(".result")).to_have_text(markup)
    expect(chat.answer.locator("p").last).to_have_text("The end.")
    expect(chat.page.locator("body :is(img, script, iframe, style)")).to_have_count(0)
    expect(chat.answer.locator("a[href]:not([href^=http])")).to_have_count(0)
    assert [hit.tool for hit in backend.hits] == ["find_invoices"]


def test_conversations_are_searched_renamed_exported_and_deleted(chat, model, backend):
    backend.body = "```\n# Not a heading"
    model.will_call("find_invoices", client="Acme")
    model.will_say("An *aardvark*.")
    chat.says("Name an animal")
    address = chat.page.url
    chat.page.keyboard.press("Control+Shift+O")
    chat.page.keyboard.press("Control+K")
    chat.page.keyboard.type("aardvark")
    found = chat.page.locator("#conversations a")
    expect(found).to_have_text(["Name an animal"])
    expect(chat.page.locator("#conversations .match")).to_have_text("An *aardvark*.")
    expect(chat.page.locator("#conversations mark")).to_have_text("aardvark")
    assert chat.serious_findings() == []
    found.click()
    expect(chat.answer).to_have_text("An aardvark.")

    actions = chat.button("Rename, export or delete")
    actions.click()
    chat.button("Rename").click()
    chat.page.get_by_label("Title").fill("Zoo")
    chat.page.keyboard.press("Enter")
    expect(found).to_have_text(["Zoo"])

    actions.click()
    with chat.page.expect_download() as download:
        chat.page.get_by_role("link", name="Export as Markdown").click()
    exported = download.value.path().read_text()
    assert download.value.suggested_filename == "zoo.md"
    assert "An *aardvark*." in exported
    assert '"client": "Acme"' in exported
    assert re.findall("<h1>(.*)</h1>", MarkdownIt().render(exported)) == ["Zoo"]

    chat.button("Delete").click()
    chat.page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(found).to_have_count(0)
    chat.open(address)
    expect(chat.problem).to_contain_text("deleted")


def test_a_long_conversation_shows_its_end_first_and_the_rest_on_the_way_up(chat):
    chat.says("Message 0")
    chat.page.evaluate(
        """async () => {
            const { request } = await import("/static/toolcrib/api.js");
            const url = location.pathname.replace("/c/", "/api/conversations/") + "messages/";
            for (let n = 1; n < 20; n++) {
                await (await request("POST", url, { body: { text: `Message ${n}` } })).text();
            }
        }"""
    )
    chat.page.reload()
    questions = chat.page.locator(".bubble")
    expect(questions.last).to_be_in_viewport()
    expect(questions).to_have_count(15)
    chat.page.get_by_role("region", name="Messages").press("Home")
    expect(questions).to_have_text([f"Message {n}" for n in range(20)])


def test_an_unsent_message_survives_being_signed_out(chat):
    cookies = chat.page.context.cookies()
    chat.page.context.clear_cookies()
    chat.box.fill("A long thought")
    chat.box.press("Enter")
    expect(chat.problem.get_by_role("link", name="Sign in")).to_be_visible()
    chat.page.context.add_cookies(cookies)
    chat.page.reload()
    expect(chat.box).to_have_value("A long thought")


def test_nothing_is_wider_than_a_phone(chat, model):
    chat.page.set_viewport_size(PHONE)
    wide = f"{'w' * 200}\n\n```\n{'w' * 200}\n```\n\n{'|column' * 20}|\n{'|-' * 20}|"
    mail = json.dumps({"to": "w" * 200, "body": "Hello"})
    model.will(Script(text=wide, calls=[("send_mail", [mail])]))
    chat.says("w" * 200)
    expect(chat.answer.get_by_role("table")).to_be_visible()
    chat.ranks()
    assert chat.page.locator("#scroller").evaluate("box => box.scrollWidth <= box.clientWidth")
    assert chat.serious_findings() == []
    chat.button("Conversations").click()
    chat.page.get_by_role("link", name="New chat").click()
    expect(chat.page.get_by_role("navigation")).to_be_hidden()


def test_an_empty_reply_says_so(chat, model):
    model.will(Script())
    chat.says("Hello")
    for _ in ("live", "stored"):
        expect(chat.turn).to_contain_text("The model gave an empty answer")
        chat.page.reload()


def test_an_answer_is_kept_when_asking_again_fails(chat, model):
    model.will(Script(text="The first answer."), Script(status=401))
    chat.says("Hello")
    chat.button("Answer again").click()
    expect(chat.turn.locator(".error")).to_contain_text("API key")
    expect(chat.turn).to_contain_text("The earlier answer was kept.")
    expect(chat.page.locator(".prose")).to_have_text(["The first answer."])
    chat.button("Try again").click()
    expect(chat.page.locator(".prose")).to_have_text(["Done."])


def test_a_chat_begun_during_a_search_has_its_title_and_menu(chat):
    chat.page.get_by_label("Search conversations").fill("nothing has this")
    chat.says("Plan the picnic")
    expect(chat.page.locator("#title")).to_have_text("Plan the picnic")
    expect(chat.button("Rename, export or delete")).to_be_visible()


def test_renaming_keeps_the_list_as_long_as_it_was(site, model):
    session = site.sign_in("collector")
    person = Person(site.http.base_url, site.tokens["collector"])
    for number in range(52):
        person.says(f"Note {number}")
    with site.visit(session) as chat:
        chat.open()
        chat.button("Show more").click()
        chat.button("Actions for Note 0").press("Enter")
        chat.button("Rename").click()
        chat.page.get_by_label("Title").fill("The oldest")
        chat.page.keyboard.press("Enter")
        listed = chat.page.locator("#conversations a")
        expect(listed.last).to_have_text("The oldest")
        expect(listed).to_have_count(52)


def test_the_export_of_a_stopped_answer_says_so(chat, model):
    model.will(Script(text="The total is 1", ending="stall"))
    chat.starts("Add them up")
    expect(chat.answer).to_have_text("The total is 1")
    chat.button("Stop").click()
    chat.waits()
    chat.button("Rename, export or delete").click()
    with chat.page.expect_download() as download:
        chat.page.get_by_role("link", name="Export as Markdown").click()
    assert "The total is 1\n\n> **The answer was stopped" in download.value.path().read_text()


def test_a_search_leads_to_a_file_that_code_saved(chat, model):
    model.will_call("run_code", code="save('narwhal' + '-count.csv', 'a,b')")
    chat.says("Count them")
    chat.page.get_by_role("link", name="New chat").click()
    chat.page.get_by_label("Search conversations").fill("narwhal-count")
    chat.page.locator("#conversations .match").click()
    expect(chat.page.get_by_role("link", name="narwhal-count.csv")).to_be_in_viewport()
