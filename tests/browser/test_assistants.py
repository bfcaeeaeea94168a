"""Picking an assistant, and what is left of its conversations without it."""

import json

from playwright.sync_api import expect

HELPDESK = {
    "name": "helpdesk",
    "title": "Help desk",
    "prompt": "Be the desk.",
    "model": "anthropic:scripted-too",
    "tools": ["find_invoices"],
    "groups": ["frontline"],
    "suggestions": ["Is Acme's invoice <b>paid</b>?", "Who owes us the most?"],
}


def apply(site, models=(), **changes):
    path = site.folder / "assistants.yaml"
    path.write_text(json.dumps({"models": models, "assistants": [HELPDESK | changes]}))
    site.command("apply", path)


def test_an_assistant_is_picked_named_and_lost(site, model):
    session = site.sign_in("agent", "--group", "desk", "--group", "frontline")
    apply(site)
    with site.visit(session) as chat:
        page = chat.page
        chat.open()
        page.get_by_role("radio", name="Help desk").check()
        page.reload()
        expect(page.get_by_label("Model")).to_have_value(HELPDESK["model"])
        assert chat.serious_findings() == []
        chat.button(HELPDESK["suggestions"][0]).click()
        expect(chat.answer).to_have_text("Done.")
        assert "Be the desk." in str(model.requests[0].body)
        expect(page.locator("#assistant-title, li .assistant")).to_have_text(["Help desk"] * 2)
        page.locator("#open-tools").click()
        expect(page.locator("#tool-list .name")).to_have_text(["find_invoices"])
        page.keyboard.press("Escape")

        apply(site, title="Old desk", enabled=False)
        page.evaluate("dispatchEvent(new Event('focus'))")
        expect(page.locator("#read-only")).to_be_visible()
        expect(page.locator("#assistant-title")).to_have_text("Old desk")
        for gone in (chat.box, chat.button("Answer again"), chat.button("Edit this")):
            expect(gone).to_be_hidden()
        page.get_by_role("link", name="Start a new chat").click()
        expect(page.get_by_role("radiogroup", name="Assistant")).to_be_hidden()
        chat.says("Hello")
        assert "Be the desk." not in str(model.requests[-1].body)


def test_the_page_says_which_model_replaces_one_that_is_gone(site, model):
    session = site.sign_in("mover", "--group", "movers")
    south = {"name": "south", "wire": "openai-chat", "model": "s-1", "groups": ["movers"]}
    south["base_url"] = f"{model.url}/v1"
    apply(site, [south], name="moving", title="Moving", groups=["movers"])
    with site.visit(session) as chat:
        chat.open()
        chat.page.get_by_role("radio", name="Moving").check()
        chat.page.get_by_label("Model").select_option("south")
        chat.says("Hello")

        apply(site, [south | {"enabled": False}], name="moving", groups=["movers"])
        chat.box.fill("More")
        chat.box.press("Enter")
        warning = chat.page.locator("#model-problem")
        expect(warning).to_contain_text(f"so {HELPDESK['model']} will answer")
        chat.says("More")
        expect(warning).to_be_empty()
        assert [request.body["model"] for request in model.requests] == ["s-1", "scripted-too"]
