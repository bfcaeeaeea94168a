"""Every approved value reaches the request, or the call is refused.

The readers here play the service: they know OpenAPI's styles, and nothing of the encoder.
"""

import email
import json
from decimal import Decimal
from email.policy import HTTP
from urllib.parse import parse_qsl, unquote

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from tools.calls.arguments import Rejected, parse_strictly
from tools.models import Source, Tool
from tools.sources.http.request import FORM, JSON, MULTIPART, build_request, why_unsendable
from tools.sources.http.styles import Unsendable

TEXTS = st.text('ab ,|.;=&/[]%+#?"\r\né', max_size=4)
SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
) | TEXTS
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=5,
)
quick = settings(max_examples=120, deadline=None, database=None)


def build(binding, arguments, **config):
    source = Source(url="https://shop.example/v1", config=config)
    return build_request(Tool(source=source, binding=binding), arguments)


def says(text, value):
    """Whether a service that expects this type would read the text as this value."""
    if isinstance(value, float):
        return Decimal(text) == Decimal(repr(value))
    return text == value if isinstance(value, str) else json.loads(text) == value


def flat(value):
    if isinstance(value, dict):
        return [part for pair in value.items() for part in pair]
    return value if isinstance(value, list) else [value]


def assert_split(text, separator, value):
    pieces = text.split(separator) if isinstance(value, dict | list) else [text]
    assert all(says(*pair) for pair in zip(pieces, flat(value), strict=True))


def assert_repeated(pairs, value):
    assert {key for key, _ in pairs} == {"v"}
    items = value if isinstance(value, list) else [value]
    assert all(says(text, item) for (_, text), item in zip(pairs, items, strict=True))


def leaves(value, path=()):
    if not value or not isinstance(value, dict | list):
        return [(path, value)]
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return [leaf for key, item in items for leaf in leaves(item, (*path, str(key)))]


def assert_bracketed(pairs, value):
    for (key, text), (path, leaf) in zip(pairs, leaves(value), strict=True):
        assert key.replace("]", "").split("[") == ["v", *path] and says(text, leaf)


def query(request):
    return parse_qsl(request.url.raw_query_string, keep_blank_values=True)


def form(request):
    assert request.headers["Content-Type"] == FORM
    return parse_qsl(request.body.decode(), keep_blank_values=True)


def parts(request):
    heading = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
    message = email.message_from_bytes(heading + request.body, policy=HTTP)
    return [
        (p.get_param("name", header="Content-Disposition"), p.get_payload(decode=True).decode())
        for p in message.iter_parts()
    ]


def step(request):
    _, _, _, last = request.url.raw_path.split("/")
    return unquote(last)


def placed(place, path="/x", **rule):
    return {"path": path, "parameters": {"v": {"in": place, **rule}}}


def assert_equal(read, value):
    assert json.dumps(read) == json.dumps(value)


PLACES = {
    "path": (placed("path", "/x/{v}"), lambda r, v: assert_split(step(r), ",", v)),
    "label": (
        placed("path", "/x/{v}", style="label"),
        lambda r, v: assert_split(step(r)[1:], ",", v),
    ),
    "header": (
        placed("header", name="If-Match"),
        lambda r, v: assert_split(r.headers["If-Match"].strip(), ",", v),
    ),
    "commas": (
        placed("query", explode=False),
        lambda r, v: assert_split(dict(query(r))["v"], ",", v),
    ),
    "pipes": (
        placed("query", style="pipeDelimited"),
        lambda r, v: assert_split(dict(query(r))["v"], "|", v),
    ),
    "deep": (placed("query", style="deepObject"), lambda r, v: assert_bracketed(query(r), v)),
    "json query": (
        placed("query", style="json"),
        lambda r, v: assert_equal(json.loads(dict(query(r))["v"]), v),
    ),
    "form": ({"body": FORM}, lambda r, v: assert_repeated(form(r), v)),
    "multipart": ({"body": MULTIPART}, lambda r, v: assert_repeated(parts(r), v)),
    "json field": ({"body": JSON}, lambda r, v: assert_equal(json.loads(r.body), {"v": v})),
    "json body": (
        placed("body", name="body") | {"body": JSON, "whole_body": "v"},
        lambda r, v: assert_equal(json.loads(r.body), v),
    ),
    "text body": (
        {"body": "text/plain", "whole_body": "v"},
        lambda r, v: assert_equal(r.body.decode(), v),
    ),
}


@pytest.mark.parametrize("place", PLACES)
@seed(12)
@quick
@given(VALUES)
def test_a_value_can_be_read_back_from_the_request_or_is_refused(place, value):
    binding, assert_arrived = PLACES[place]
    try:
        request = build(binding, {"v": value})
    except Unsendable:
        is_plain = isinstance(value, str) and value.isascii() and value.isalpha()
        assert not is_plain and not place.startswith("json")
    else:
        assert_arrived(request, value)


@seed(12)
@quick
@given(st.dictionaries(st.sampled_from(["a", "b", "body", "body_body"]), VALUES), st.data())
def test_no_argument_is_dropped_whatever_stands_beside_it(arguments, data):
    rules = st.fixed_dictionaries(
        {"in": st.sampled_from(["query", "body"])},
        optional={"name": st.sampled_from(["a", "body"]), "explode": st.booleans()},
    )
    binding = {
        "parameters": {name: data.draw(rules) for name in arguments},
        **data.draw(st.sampled_from([{}, {"body": FORM}, {"body": JSON, "whole_body": "body"}])),
    }

    def sent(arguments):
        try:
            return build(binding, arguments)
        except Unsendable:
            return None

    if whole := sent(arguments):
        for name in arguments.keys() - {binding.get("whole_body")}:
            assert sent({k: v for k, v in arguments.items() if k != name}) != whole


@seed(12)
@quick
@given(st.decimals(allow_nan=False, allow_infinity=False))
def test_a_number_is_sent_as_it_was_written_or_refused(number):
    arguments = parse_strictly(f'{{"v": {number}}}')

    if isinstance(arguments, Rejected):
        assert len(number.normalize().as_tuple().digits) > 15 or abs(number.adjusted()) > 300
    else:
        assert Decimal(dict(query(build({"path": "/"}, arguments)))["v"]) == number
        body = build({"body": JSON}, arguments).body
        assert json.loads(body, parse_float=Decimal) == {"v": number}


@pytest.mark.parametrize("number", ["1.000000000000000001", "1e999", "1e-999"])
def test_a_number_that_a_float_would_round_is_refused(number):
    assert "can't be sent exactly" in parse_strictly(f'{{"v": [{number}]}}').reason


@pytest.mark.parametrize(
    ("binding", "arguments", "why"),
    [
        ({"path": "/items"}, {"ids": []}, "as no ids at all"),
        ({"path": "/items"}, {"owner": None}, "holds null"),
        ({"path": "/items"}, {"filter": {"limit": 9}, "limit": 1}, "both be sent as limit"),
        ({"path": "/items?all="}, {"all": "yes"}, "fixes all"),
        ({"path": "/items/{id}"}, {}, "must be given"),
        ({"body": FORM, "whole_body": "body"}, {"body": ["a"]}, "can't carry"),
        (placed("header", name="X-Tenant"), {"v": "other"}, "until an admin opens it"),
    ],
)
def test_a_refusal_says_why(binding, arguments, why):
    with pytest.raises(Unsendable, match=why):
        build(binding, arguments)


def test_text_beyond_ascii_names_its_charset():
    request = build({"body": "text/plain", "whole_body": "v"}, {"v": "é"})

    assert request.headers["Content-Type"] == "text/plain; charset=utf-8"


def test_a_call_with_files_is_refused_before_they_are_read():
    binding = {"path": "/scans", "body": MULTIPART, "files": ["scans"]}
    tool = Tool(source=Source(url="https://shop.example/v1"), binding=binding)

    assert why_unsendable(tool, {"scans": ["file_1", "file_2"], "tags": ["a"]}) == ""
    assert "tags" in why_unsendable(tool, {"scans": ["file_1"], "tags": []})
    assert "must name a file" in why_unsendable(tool, {"scans": []})
