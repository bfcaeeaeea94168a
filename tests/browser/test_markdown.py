"""What a model writes is formatted, and can do nothing."""

import random

import pytest
from playwright.sync_api import expect

from tests.support.model import Script

HOSTILE = [
    "<script>alert(1)</script>",
    "<img src=x onerror=alert(1)>",
    "![chart](https://example.org/a.png?secret=1)",
    "[![chart](https://example.org/a.png)](https://example.org/)",
    "![x](data:image/png;base64,AAAA)",
    "[click](javascript:alert(1))",
    "[click](JaVa&#115;cript:alert(1))",
    "[click](/accounts/logout/)",
    "[click](//example.org/)",
    '[click](https://example.org/ "a\\" onmouseover=\\"alert(1)")',
    '```"><script>alert(1)</script>\n</code></pre><script>alert(1)</script>\n```',
    "```html\n<script>alert(1)</script>\n```",
    "| <style>p{}</style> |\n|:-:|\n| <iframe src=x> |",
]
PIECES = [
    *("\n", "\n\n", "\r\n", " ", "  ", "    ", "word", "- ", "1. ", "2", ". ", "# ", "> ", "**"),
    *("```", "```python\n", "| a | b |\n", "|---|--:|\n", "---", "===", "[a]", ": x", "`"),
]


# Each answer is given as its pieces, and is drawn after every one.
DRAW = """async (answers) => {
    const { Answer } = await import("/static/toolcrib/answer.js");
    document.getElementById("turns").replaceChildren();
    return answers.map((pieces) => {
        const answer = new Answer();
        for (const piece of pieces) answer.write(piece), answer.end();
        document.getElementById("turns").append(answer.node);
        const open = answer.node.querySelector(".unsettled");
        open?.replaceWith(...open.childNodes);
        return answer.node.innerHTML;
    });
}"""


@pytest.fixture(scope="module")
def draw(site, session):
    with site.visit(session) as chat:
        chat.open()

        def draw(*answers):
            draw.html = chat.page.evaluate(
                DRAW, [[a] if isinstance(a, str) else a for a in answers]
            )
            return chat.page.locator("#turns")

        yield draw


def test_hostile_markdown_runs_nothing_and_loads_nothing(draw):
    drawn = draw(*HOSTILE)
    expect(drawn.locator(".hljs-tag")).not_to_have_count(0)
    elements = drawn.locator(".prose :not(.caption *, button, button *)").evaluate_all(
        "all => all.map(e => [e.localName, e.getAttributeNames(), e.getAttribute('href')])"
    )
    for tag, attributes, href in elements:
        assert tag not in {"script", "img", "style", "iframe"}
        assert set(attributes) <= {"href", "title", "rel", "target", "class", "tabindex"}
        assert href is None or href.startswith("https://")


def test_an_image_becomes_a_link_that_says_so(draw):
    link = draw("![sales](https://example.org/a.png)").get_by_role("link", name="Image: sales")
    expect(link).to_have_attribute("href", "https://example.org/a.png")


def test_tables_keep_their_alignment_and_lists_their_numbers(draw):
    drawn = draw("| a |\n|--:|\n| 1 |\n\n7. ~~b~~ &amp; \\*c\n   d")
    expect(drawn.locator("td")).to_have_css("text-align", "right")
    assert '<ol start="7"><li><s>b</s> &amp; *c<br>d</li></ol>' in draw.html[0]


def test_code_is_coloured_when_its_language_is_known(draw):
    drawn = draw("```python\nreturn 1\n```", "```constructor\nreturn 2\n```")
    expect(drawn.locator(".hljs-keyword")).to_have_text(["return"])
    expect(drawn.locator("pre")).to_have_text(["return 1", "return 2"])


def test_addresses_become_links_and_file_names_do_not(draw):
    links = draw("Run setup.py, from https://example.org/docs.").get_by_role("link")
    expect(links).to_have_text(["https://example.org/docs"])


def test_an_answer_looks_the_same_streamed_as_stored(draw):
    chance = random.Random(1)
    answers = [chance.choices(PIECES, k=chance.randrange(25)) for _ in range(500)]
    draw(*map("".join, answers))
    stored = draw.html
    draw(*answers)
    assert dict(zip(map(tuple, answers), draw.html, strict=True)) == dict(
        zip(map(tuple, answers), stored, strict=True)
    )


def test_a_little_text_cannot_make_a_great_many_cells(draw):
    text = ("|a" * 256 + "|\n" + "|-" * 256 + "|\n" + "a\n" * 256 + "\n") * 8
    assert 0 < draw(text).locator("td").count() <= len(text)


def test_a_very_long_answer_is_shown_whole_as_plain_text(draw):
    drawn = draw(["**a** " * 100, "b " * 150_000, "The end."])
    expect(drawn).to_contain_text("Shown unformatted")
    assert len(drawn.locator(".plain").text_content()) == 300_608


def test_a_streaming_page_makes_only_the_requests_that_the_benchmark_makes(chat, model):
    """If this changes, so must `Toolcrib.turn` in benchmarks/peers/systems.py."""
    chat.page.wait_for_load_state("networkidle")
    made = []
    chat.page.on("request", lambda request: made.append((request.method, request.url)))
    model.will(Script(text="Some **words**.\n\n" * 20, pause=0.005))
    chat.says("Write")
    assert [(method, url.split("/", 3)[3]) for method, url in made if "/static/" not in url] == [
        ("POST", "api/conversations/"),
    ]
