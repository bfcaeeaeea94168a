"""Making and watching routines in the browser."""

from playwright.sync_api import expect


def test_a_conversation_is_repeated_and_its_write_allowed_for_later_runs(chat, model, backend):
    page = chat.page
    chat.says("Mail Bob the <b>open</b> invoices")
    page.locator("#actions").click()
    page.get_by_role("link", name="Repeat this").click()

    expect(chat.box).to_have_value("Mail Bob the <b>open</b> invoices")
    page.locator("[name=day]").select_option("Friday")
    expect(page.locator("#times")).to_contain_text("Next: Fri")
    assert chat.serious_findings() == []
    chat.button("Save").click()
    card = page.locator(".routine")
    expect(card).to_contain_text("At 09:00 on Friday")
    model.will_call("send_mail", to="bob@example.org", body="Two are open.")
    chat.button("Run now").click()
    expect(card.locator("td .badge")).to_have_text("Waits for approval", timeout=60_000)

    card.locator("td a").click()
    page.get_by_role("button", name="Allow").click()
    page.get_by_label("Also in every later run").check()
    chat.button("Allow, and approve").click()
    expect(chat.answer).to_have_text("Done.")
    page.goto("/routines/")
    expect(card).to_contain_text("send_mail runs without asking")

    chat.button("Edit").click()
    expect(page.locator("[name=day]")).to_have_value("5")
    page.locator("[name=when]").select_option("webhook")
    chat.button("Save").click()
    expect(card.locator("pre")).to_contain_text("/api/hooks/")
    assert chat.serious_findings() == []
    page.once("dialog", lambda dialog: dialog.accept())
    chat.button("Delete").click()
    expect(card).to_have_count(0)
