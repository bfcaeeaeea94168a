"""What an admin changes holds from the next message."""

from playwright.sync_api import expect

from tests.support.chat import eventually
from tests.support.desk import listed, schema_with

# They share no word, so only a new embedding from the Celery worker can connect them.
QUESTION = "Hungry, where shall we eat dinner?"
DESCRIPTION = "Book a restaurant table for a meal."


def test_a_rewritten_tool_is_ranked_differently_and_a_revoked_one_is_gone(site, model):
    pantry = listed(
        "pantry", "List the food left in the kitchen.", schema_with({}), readOnlyHint=True
    )
    site.import_tools(
        "office", [pantry, listed("errand", "Rotate TLS keys.", schema_with({}), readOnlyHint=True)]
    )

    with site.visit(site.sign_in("boss", "--admin", "--group", "office")) as boss:
        admin = boss.page.context.new_page()
        row = admin.get_by_role("row").filter(has_text="errand")
        boss.open()
        boss.says(QUESTION)
        assert boss.ranks() == ["pantry", "errand"]

        admin.goto("/admin/tools/tool/?q=errand")
        row.get_by_role("link", name="errand").click()
        admin.get_by_label("Description").fill(DESCRIPTION)
        admin.get_by_role("button", name="Save", exact=True).click()
        expect(row).to_contain_text(DESCRIPTION)
        eventually(lambda: admin.reload() and "current" in row.inner_text().lower(), seconds=60)
        boss.says(QUESTION)
        assert boss.ranks() == ["errand", "pantry"]

        row.get_by_role("checkbox").check()
        admin.locator("select[name=action]").select_option("revoke")
        admin.locator("button[name=index]").click()
        admin.locator("select[name=group]").select_option(label="office")
        admin.locator("#content [type=submit]").click()
        expect(admin.get_by_text("Changed 1 tool.")).to_be_visible()
        boss.says(QUESTION)
        assert boss.ranks() == ["pantry"]
        assert model.requests[-1].tool_names == ["run_code", "pantry"]
