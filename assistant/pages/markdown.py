"""A model's Markdown as HTML that can run nothing and load nothing."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypedDict

import nh3
import pygments
from markdown_it import MarkdownIt
from markdown_it.common.utils import escapeHtml
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

# Some lexers are slower than linear on odd input, so longer code is left uncoloured.
LONGEST_COLOURED_CODE = 10_000


class Rendered(TypedDict):
    settled: str  # HTML that no further text can change.
    open: str  # HTML of the rest, as it stands.
    rest: str  # The Markdown behind `open`: all that needs rendering again.


def render(text: str) -> Rendered:
    """Render an answer, or what is left of one that is still being written."""
    lines = re.split(r"\r\n?|\n", text)
    tokens = _parser.parse(text)
    cut, cut_line = 0, 0
    for index, token in enumerate(tokens):
        # A block ends the one before it only once its first line is whole: "2" may become "2.".
        if token.level == 0 and token.map and token.map[0] < len(lines) - 1:
            cut, cut_line = index, token.map[0]
    return Rendered(
        settled=_html(tokens[:cut]), open=_html(tokens[cut:]), rest="\n".join(lines[cut_line:])
    )


def _html(tokens: Sequence[Token]) -> str:
    return _cleaner.clean(_parser.renderer.render(tokens, _parser.options, {}))


@lru_cache(maxsize=128)
def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False, ensurenl=False)
    except ClassNotFound:
        return None


def _coloured(code: str, language: str, _: str) -> str:
    lexer = _lexer(language) if language and len(code) <= LONGEST_COLOURED_CODE else None
    return pygments.highlight(code, lexer, _formatter) if lexer else ""


def _image_as_link(renderer: RendererHTML, tokens: Sequence[Token], index: int, *_: Any) -> str:
    """Loading an image would hand its address, and whatever was put in it, to a stranger."""
    address, label = str(tokens[index].attrs["src"]), tokens[index].content
    return f'<a href="{escapeHtml(address)}">Image: {escapeHtml(label or address)}</a>'


def _cell(renderer: RendererHTML, tokens: Sequence[Token], index: int, *_: Any) -> str:
    """The content security policy forbids the style attribute that alignment comes in."""
    side = str(tokens[index].attrs.get("style", "")).removeprefix("text-align:")
    return f'<{tokens[index].tag} align="{side}">' if side else f"<{tokens[index].tag}>"


_formatter: "HtmlFormatter[str]" = HtmlFormatter(nowrap=True)
_options = {"html": False, "breaks": True, "maxNesting": 40, "highlight": _coloured}
_parser = MarkdownIt("gfm-like", _options)
# Without link definitions no block depends on another, and no text is hidden from the reader.
_parser.disable("reference")
_parser.linkify.set({"fuzzy_link": False})  # type: ignore[union-attr]  # setup.py is no address.
_parser.add_render_rule("image", _image_as_link)
_parser.add_render_rule("th_open", _cell)
_parser.add_render_rule("td_open", _cell)

# The parser already escapes HTML. This is the second lock.
_cleaner = nh3.Cleaner(
    tags={"p", "br", "hr", "blockquote", "pre", "code", "span", "a", "em", "strong", "s"}
    | {"h1", "h2", "h3", "h4", "h5", "h6", "ul", "ol", "li"}
    | {"table", "thead", "tbody", "tr", "th", "td"},
    attributes={
        "*": set(),
        "a": {"href"},
        "ol": {"start"},
        "code": {"class"},
        "span": {"class"},
        "th": {"align"},
        "td": {"align"},
    },
    url_schemes={"http", "https", "mailto"},
    url_relative="deny",
    link_rel="noopener noreferrer nofollow",
    set_tag_attribute_values={"a": {"target": "_blank"}},
)
