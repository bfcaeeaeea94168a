"""The card of `run_code`."""

from playwright.sync_api import expect

CODE = """total = 0
for client in ["Acme", "<b>Birch</b>"]:
    total += sum(row["due"] for row in call("find_invoices", {"client": client}))
try:
    call("send_mail", {"to": "kim@example.org", "body": str(total)})
except Exception:
    save("total.csv", f"total\\n{total}\\n")
total"""


def test_the_card_shows_the_code_and_the_calls_that_it_made(chat, model, backend):
    backend.body = [{"due": 120}, {"due": 35}]
    model.will_call("run_code", code=CODE)
    chat.says("Total the invoices")
    expect(chat.call.locator("summary")).to_contain_text("3 calls")

    for _ in ("live", "stored"):
        chat.call.locator("summary").click()
        expect(chat.call.locator(".code pre")).to_have_text(CODE)
        made = chat.call.locator(".made ol > li")
        expect(made).to_contain_text(["Acme", "<b>Birch</b>", "Invalid, not run"])
        expect(chat.call.locator(".result")).to_contain_text("310")
        expect(chat.page.locator(".returned")).to_contain_text("total.csv")
        assert chat.serious_findings() == []
        chat.page.reload()
