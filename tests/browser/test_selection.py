"""Reporting wrong tools, and having profiles written by a real Celery."""

import json

from playwright.sync_api import expect

from tests.assistant.profiles.helpers import answer
from tests.browser.site import Site
from tests.support.desk import DESK, fillers
from tests.support.model import Script
from tests.support.model_streams import chunk, sse


def test_the_card_counts_loading_and_offers_its_message_to_the_admins(site, chat, model):
    model.will_call("find_tools", names=["find_invoices"])
    model.will_call("find_invoices", client="Acme")
    usage = {"prompt_tokens": 1800, "prompt_tokens_details": {"cached_tokens": 1500}}
    model.will(Script(raw=sse(chunk("stop", content="Done."), {"usage": usage})))
    chat.says("Read pressure gauge 3 of the boiler")
    expect(chat.turn.locator(".selection summary")).to_contain_text("75% of input cached")
    expect(chat.turn.locator(".selection summary")).to_contain_text("1 round loading")
    assert "find_invoices" in chat.ranks()

    chat.button("Wrong tools").dblclick()

    expect(chat.button("Take back")).to_be_visible()
    assert chat.serious_findings() == []
    chat.page.reload()
    chat.ranks()
    expect(chat.button("Take back")).to_be_visible()
    with site.visit(site.sign_in("tuner", "--admin")) as admin:
        admin.page.goto("/admin/selection/selectionreport/")
        expect(admin.page.get_by_role("cell", name="pressure gauge 3")).to_be_visible()
        admin.button("Dismiss").click()
        expect(admin.page.get_by_text("None is waiting")).to_be_visible()


def test_an_import_shows_the_cost_of_profiles_and_then_their_spend(site, model, tmp_path):
    model.respond = answer
    (file := tmp_path / "plant.json").write_text(json.dumps({"tools": DESK + fillers(40)}))
    shared = {"model": model, "backend": site.backend, "browser": site.browser}
    writing = Site(tmp_path, **shared, TOOLCRIB_PROFILE_MODEL="")
    try:
        writing.up()
        writing.wait_for(writing.is_ready)
        with writing.visit(writing.sign_in("keeper", "--admin")) as admin:
            page = admin.page
            page.goto("/admin/tools/source/add/document/")
            page.locator("[name=name]").fill("plant")
            page.locator("[type=file]").set_input_files(file)
            admin.button("Preview").click()
            expect(page.locator("#preview")).to_contain_text("Writing 42 profiles")
            admin.button("Import").click()

            expect(page.locator("#status")).to_contain_text(
                "42 of 42 tools have a current profile. Spent so far", timeout=90_000
            )
            page.get_by_role("link", name="Read them").click()
            page.get_by_role("link", name="find_invoices").click()
            expect(page.get_by_label("Requests")).to_have_value("ask for find_invoices")
    finally:
        writing.stop()
