"""Sharing a conversation, and reading it as a colleague."""

from playwright.sync_api import expect


def test_a_colleague_reads_a_snapshot_and_starts_from_it_until_revoked(chat, site, model, backend):
    page = chat.page
    model.will_call("find_invoices", client="Acme")
    model.will_say("**Two** are open. See [your list](file_1).")
    chat.attaches("clients.txt")
    chat.says("Which <b>invoices</b> are open?")
    page.locator("#actions").click()
    chat.button("Share").click()

    preview = page.get_by_role("region", name="Preview")
    expect(preview).to_contain_text("1 file not shared")
    expect(preview).not_to_contain_text("Acme")
    page.get_by_label("Include files").check()
    expect(preview).to_contain_text("Acme")
    page.get_by_label("Chosen groups").check()
    chat.button("Create link").click()
    expect(page.locator("#share-problem")).to_have_text("Choose at least one group.")
    page.get_by_role("checkbox", name="starter").check()
    chat.button("Create link").click()
    link = page.get_by_role("textbox", name="Link").input_value()
    assert chat.serious_findings() == []

    with site.visit(site.sign_in("reader", "--group", "starter")) as reader:
        reader.page.goto(link)
        expect(reader.answer).to_have_text("Two are open. See your list.")
        file = reader.page.get_by_role("link", name="your list").get_attribute("href")
        assert reader.page.request.get(file).text() == "In clients.txt"
        assert reader.serious_findings() == []
        reader.button("Start from the first request").click()
        expect(reader.box).to_have_value("Which <b>invoices</b> are open?")

        chat.button("Revoke").click()
        expect(page.locator("#share-links li")).to_have_count(0)
        reader.page.goto(link)
        expect(reader.problem).to_contain_text("revoked")
