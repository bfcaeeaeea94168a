"""What a model writes is formatted, and can do nothing."""

from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from assistant.pages.markdown import render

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


def html_of(text):
    rendered = render(text)
    return rendered["settled"] + rendered["open"]


def tags_in(html):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(html)
    return found


def stream(pieces):
    """Render as the page does. Gives the last HTML, and the characters parsed on the way."""
    settled, open_html, rest, parsed = "", "", "", 0
    for piece in pieces:
        parsed += len(rest + piece)
        rendered = render(rest + piece)
        settled, open_html, rest = settled + rendered["settled"], rendered["open"], rendered["rest"]
    return settled + open_html, parsed


@pytest.mark.parametrize("text", HOSTILE)
def test_hostile_markdown_runs_nothing_and_loads_nothing(text):
    for tag, attributes in tags_in(html_of(text)):
        assert tag not in {"script", "img", "style", "iframe"}
        assert set(attributes) <= {"href", "rel", "target", "class", "align"}
        assert attributes.get("href", "https://").startswith("https://")


def test_an_image_becomes_a_link_that_says_so():
    html = html_of("![sales](https://example.org/a.png)")
    assert 'href="https://example.org/a.png"' in html
    assert "Image: sales" in html


def test_tables_keep_their_alignment_without_inline_styles():
    assert ("td", {"align": "right"}) in tags_in(html_of("| a |\n|--:|\n| 1 |"))


def test_code_is_coloured_when_its_language_is_known():
    assert '<span class="k">return</span>' in html_of("```python\nreturn 1\n```")
    assert "return 1" in html_of("```no-such-language\nreturn 1\n```")


def test_addresses_become_links_and_file_names_do_not():
    tags = tags_in(html_of("Run setup.py, from https://example.org/docs."))
    assert [found["href"] for tag, found in tags if tag == "a"] == ["https://example.org/docs"]


@given(st.lists(st.sampled_from(PIECES), max_size=25))
def test_an_answer_looks_the_same_streamed_as_stored(pieces):
    assert stream(pieces)[0] == html_of("".join(pieces))


def test_settled_blocks_are_not_rendered_again():
    pieces = ["Some ", "**words**.", "\n\n"] * 200
    assert stream(pieces)[1] < 10 * len("".join(pieces))
