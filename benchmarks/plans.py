"""How long a plan takes to propose, describe, draw and run, and a full inbox to draw.

Usage: python -m benchmarks.plans
"""

import json
import time

from tests.browser.site import running_site
from tests.support.chat import Person, eventually
from tests.support.shop import PATHS, Shop

PLAN = (
    "for n in range(1, {}): propose('edit_order', dict(store='north', order=n + 1, status='sent'))"
)


def timed(action) -> str:
    started = time.monotonic()
    action()
    return f"{time.monotonic() - started:.2f} s"


def measure(site, session, shop: Shop, size: int) -> list[str]:
    def listed():
        return shop.person.http.get("/api/approvals/").json()["results"]

    def drawn(path):
        chat.page.goto(path, wait_until="commit")
        chat.button(f"Approve all {size}").wait_for()

    figures = [timed(lambda: shop.asks("Send", [("run_code", {"code": PLAN.format(size + 1)})]))]
    last = (calls := listed())[-1]
    figures.append(timed(lambda: shop.effect(last["id"])))
    with site.visit(session) as chat:
        chat.open()  # So that the scripts are cached.
        figures += [
            timed(lambda path=path: drawn(path))
            for path in (f"/c/{last['conversation']}/", "/approvals/")
        ]
    figures.append(timed(lambda: shop.approves([call["id"] for call in calls])))
    eventually(lambda: not listed())
    return figures


def inbox(site, session, shop: Shop, size: int) -> str:
    """The time to draw this many requests, each from a conversation of its own."""
    for n in range(size):
        turn = shop.asks("Send", [("edit_order", {"order": n + 1, "status": "sent"})])
    shop.effect(turn.approvals[0])

    def drawn():
        chat.page.goto("/approvals/", wait_until="commit")
        chat.page.locator(".request").nth(size - 1).wait_for()

    with site.visit(session) as chat:
        chat.open()
        return timed(drawn)


def main() -> None:
    with running_site() as site:
        (document := site.folder / "shop.json").write_text(
            json.dumps({"openapi": "3.0.3", "paths": PATHS})
        )
        options = ("--grant", "shop", "--base-url", site.backend.url, "--trust-hints")
        site.command("import_tools", document, "--source", "shop", *options)
        session = site.sign_in("packer", "--group", "shop")
        shop = Shop(Person(f"http://127.0.0.1:{site.port}", site.tokens["packer"]), site.model)
        shop.orders[1001], site.backend.respond = dict(shop.orders[1]), shop.answer
        shop.asks("Warm up", [("run_code", {"code": "1"})])
        print("| Calls | Propose | Look up all | Draw the chat | Draw the inbox | Run |")
        print("|--:|--:|--:|--:|--:|--:|")
        for size in (100, 1000):
            print(f"| {size:,} | {' | '.join(measure(site, session, shop, size))} |", flush=True)
        print(f"\nAn inbox of 256 requests is drawn in {inbox(site, session, shop, 256)}.")


if __name__ == "__main__":
    main()
