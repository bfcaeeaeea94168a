import json

import pytest
from django.core.management import CommandError

from tests.support.desk import listed
from tests.tools.sources.helpers import import_command, imported
from tools.errors import SourceError
from tools.models import Source, Tool
from tools.sources.http.documents import read_document

JSON = json.dumps({"tools": [listed("café", "One.\nTwo.")]}, indent=1, ensure_ascii=False)
YAML = "tools:\n- name: café\n  description: |\n    One.\n    Two.\n"
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize("text", [JSON, YAML], ids=["json", "yaml"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_people_save_them_read_like_clean_ones(text, encoding):
    saved = text.replace("\n", "\r\n").encode(encoding)

    assert read_document(saved, origin="f") == read_document(text.encode(), origin="f")


def test_yaml_holds_only_what_json_can():
    text = b"base: &b {200: ok}\nx: {<<: *b, on: [NO, 12:30, 2027-01-01, 007, =, 1e3, true, ~]}"

    assert read_document(text, origin="f").data["x"] == {
        "200": "ok",
        "on": ["NO", "12:30", "2027-01-01", "007", "=", 1000.0, True, None],
    }


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"tools": [{"name": ', "invalid JSON.*line 1"),
        (b"tools:\n  - a\n b: [", "invalid YAML on line 3"),
        (b'/* One\ntwo */ {"a": 1\n"b": 2}', "invalid JSON.*line 3"),
        (b"", "empty"),
        (b"name: caf\xe9", "not UTF-8"),
        (b"just: words", "not an OpenAPI document"),
        (b'{"tools": []}', "no tools"),
        (b'{"tools": [{"name": "a", "inputSchema": {"type": 7}}]}', "None of its tools"),
        (b'{"openapi": "4.0"}', "version is 4.0"),
        (b'{"openapi": "3.1.0", "paths": []}', "paths"),
        (b"a: !!python/name:os.getcwd", "invalid YAML"),
        (b"[" * 50_000, "nested too deeply"),
        (b"a: " + b"[" * 50_000, "nest"),
        (LAUGHS.encode(), "aliases expand"),
        (b"a: &a [*a]", "aliases expand"),
        (b" " * 100_001, "over 100,000 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_by_name_and_cause(db, settings, tmp_path, content, cause):
    settings.TOOLCRIB_MAX_DOCUMENT_BYTES = 100_000
    (tmp_path / "bad.json").write_bytes(content)

    with pytest.raises(CommandError, match=f"bad.json .*{cause}"):
        import_command(tmp_path / "bad.json", "--source", "bad", "--grant", "staff")

    assert not Source.objects.exists()


def test_an_unusable_tool_is_skipped_with_its_reason_and_odd_text_is_stored(db):
    remote = {"type": "object", "properties": {"a": {"$ref": "https://example.org/a.json"}}}
    odd = {"type": "object", "description": "a\ud83db\ud83d"}
    tools = [listed("ok", "a\0b\ud83d", odd), listed("ok"), listed("remote", schema=remote), 7]

    report = imported({"jsonrpc": "2.0", "result": {"tools": tools}})

    assert set(report.skipped) == {"ok (again)", "remote", "entry 4"}
    stored = Tool.objects.get()
    assert stored.description == stored.input_schema["description"] == "a\ufffdb\ufffd"


def test_only_a_superuser_or_the_command_line_may_add_a_command(db):
    with pytest.raises(SourceError, match="Only a superuser"):
        imported({"mcpServers": {"x": {"command": "true"}}})


def test_a_dry_run_changes_nothing(db, tmp_path):
    (tmp_path / "tools.yaml").write_text(YAML)

    printed = import_command(tmp_path / "tools.yaml", "--source", "desk", "--dry-run")

    assert "Renamed café to cafe" in printed and "1 added" in printed
    assert not Source.objects.exists()


def test_json_may_have_comments_and_trailing_commas_as_editors_allow():
    saved = b'// Mine\r\n{"a": ["http://x/*,]", "\\"//", /* "b",\r\n */ ], // it\'s "\r\n}'

    assert read_document(saved, origin="f").data == {"a": ["http://x/*,]", '"//']}
