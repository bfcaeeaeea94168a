"""The chat page in Chromium: its weight, the time to open long conversations, and what is sent.

Usage: python -m benchmarks.page [GITHUB_TOOLS_JSON]
It starts an installation of its own, with a scripted model. benchmarks/README.md gives the method.
"""

import gzip
import json
import sys
from pathlib import Path
from statistics import median

from playwright.sync_api import expect

from tests.browser.site import Chat, Site, running_site
from tests.browser.test_chat import ANSWER
from tests.support.chat import Person
from tests.support.model import Script

LENGTHS, RUNS = (500, 2000), 7
# From the start of navigation until the frame with the last answer, formatted, has been painted.
STOPWATCH = """window.opened = new Promise((done) => {
    const look = () => document.querySelector(".turn:last-child .prose table")
        ? setTimeout(() => done(performance.now()))
        : requestAnimationFrame(look);
    look();
})"""
DRAFT = """async (size) => {
    const { Arguments } = await import("/static/toolcrib/arguments.js");
    const text = JSON.stringify({ body: 'A line with "quotes".\\n'.repeat(size / 25) });
    const view = new Arguments(), start = performance.now();
    for (let at = 0; at < text.length; at += 8) view.write(text.slice(at, at + 8));
    return performance.now() - start;
}"""


def weigh(chat: Chat) -> None:
    responses = []
    chat.page.on("response", lambda response: responses.append(response))
    chat.page.goto("/", wait_until="networkidle")
    bodies = [response.body() for response in responses]
    plain, packed = sum(map(len, bodies)), sum(len(gzip.compress(body)) for body in bodies)
    print(f"Page: {len(bodies)} requests, {plain / 1e3:.0f} kB, {packed / 1e3:.0f} kB gzipped")


def ask_the_time(site: Site, chat: Chat) -> None:
    site.model.will_call("world_clock", place="Tokyo")
    chat.open()
    chat.says("What's the time in Tokyo?")
    expect(chat.call).to_contain_text("Done")
    rank = chat.ranks().index("world_clock") + 1
    card = chat.turn.locator(".selection")
    print(f"Tokyo: world_clock ran, from rank {rank}. The card says:")
    for part in (card.locator("summary"), card.locator(".figures > div").nth(2)):
        print("  ", " ".join(part.inner_text().split()))
    print("   The model was sent:", ", ".join(site.model.requests[0].tool_names))


def open_long_conversations(site: Site, session: dict, person: Person) -> None:
    """Every five messages hold two questions, two answers and one reply with a call."""
    conversation, length = None, 0
    for wanted in LENGTHS:
        while length < wanted:
            site.model.reset()
            site.model.will_call("world_clock", place="Tokyo")
            site.model.will(Script(text=ANSWER), Script(text=ANSWER))
            conversation = person.says("What's the time in Tokyo?", to=conversation).conversation
            person.says("Compare the formats.", to=conversation)
            length += 5
        times = []
        for _ in range(RUNS):
            with site.visit(session) as chat:
                chat.page.add_init_script(STOPWATCH)
                chat.page.wait_for_timeout(1500)  # The new window's own start is not the page's.
                chat.page.goto(f"/c/{conversation}/", wait_until="commit")
                times.append(chat.page.evaluate("window.opened"))
        stored = len(person.reads(conversation)["messages"])
        print(f"{stored:,} messages open in {median(times):.0f} ms (slowest {max(times):.0f} ms)")


def main(catalogue: str = "") -> None:
    with running_site() as site:
        if catalogue:
            site.import_tools("github", json.loads(Path(catalogue).read_text())["tools"])
        session = site.sign_in("alice", "--group", "starter", "--group", "github")
        with site.visit(session) as chat:
            weigh(chat)
        with site.visit(session) as chat:
            ask_the_time(site, chat)
            for size in (100_000, 1_000_000):
                took = chat.page.evaluate(DRAFT, size)
                print(f"A draft of {size:,} characters, 8 at a time, is parsed in {took:.0f} ms")
        open_long_conversations(site, session, Person(site.http.base_url, site.tokens["alice"]))


if __name__ == "__main__":
    main(*sys.argv[1:])
