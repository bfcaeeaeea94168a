"""Long names must not push anything off a phone's screen."""

from playwright.sync_api import expect

from tests.browser.site import TOUCH
from tests.support.chat import Person
from tests.support.desk import listed

LONG = "warehouse_inventory_reconcile_outstanding_purchase_order_lines"
SIDEWAYS = """() => [document.documentElement, ...document.querySelectorAll("main *")]
    .filter((box) => !box.parentElement || getComputedStyle(box).overflowX === "auto")
    .filter((box) => box.scrollWidth > box.clientWidth + 1)
    .map((box) => `${box.tagName}.${box.className}`)"""


def test_no_page_scrolls_sideways(site, model):
    site.import_tools("stockroom", [listed(LONG, readOnlyHint=True)])
    session = site.sign_in("stocktaker", "--admin", "--group", "stockroom")
    person = Person(site.http.base_url, site.tokens["stocktaker"])
    person.http.post("/api/tokens/", json={"name": LONG}).raise_for_status()
    model.will_call(LONG, text=LONG)
    person.says("Reconcile")

    with site.visit(session, **TOUCH) as phone:
        page = phone.page
        page.goto(f"/admin/tools/tool/?q={LONG}")
        expect(page.locator("td.field-source")).to_have_attribute("data-label", "Source")
        tool = page.get_by_role("link", name=LONG).get_attribute("href")
        page.goto("/admin/")
        lists = page.locator("#content-main th a").evaluate_all("all => all.map((a) => a.href)")
        for url in [*lists, tool, "/accounts/tokens/"]:
            page.goto(url)
            assert page.evaluate(SIDEWAYS) == [], url
