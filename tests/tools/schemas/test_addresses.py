import pytest

from tools.schemas.addresses import takes_address

TEXT = {"type": "string"}


@pytest.mark.parametrize(
    ("name", "schema", "expected"),
    [
        ("url", TEXT, True),
        ("imageURL", {}, True),
        ("startURLs", {"type": "array"}, True),
        ("target_host", TEXT, True),
        ("page", TEXT | {"format": "uri"}, True),
        ("source", TEXT | {"description": "A path or a URL."}, True),
        ("jobs", {"items": {"properties": {"link": TEXT}}}, True),
        ("project", TEXT | {"description": "The ID or URL-encoded path."}, False),
        ("include_url", {"type": "boolean"}, False),
        ("host_id", TEXT, False),
        ("hourly", TEXT, False),
        ("domain", {"enum": ["sales", "support"]}, False),
    ],
)
def test_an_address_is_told_by_its_name_format_or_description(name, schema, expected):
    assert takes_address({"properties": {name: schema}}) is expected
