"""audit_prefixes says what dispatching early would have done."""

import json
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from tests.tools.warming.helpers import LATE_FILTER, ORDERS, stored


def audit(*arguments):
    printed = StringIO()
    call_command("audit_prefixes", *map(str, arguments), stdout=printed)
    return " ".join(printed.getvalue().split())


@pytest.fixture
def audit_file(tmp_path):
    def run(fragments, schema=ORDERS, encoding="utf-8"):
        (tmp_path / "fragments").write_text(json.dumps(fragments), encoding)
        (tmp_path / "schema").write_text(json.dumps(schema), encoding)
        return audit(tmp_path / "fragments", "--schema", tmp_path / "schema", "--per-second", 10)

    return run


def test_a_stored_call_is_judged_by_its_own_fragments_and_times(tool, user, backend):
    report = audit(stored(user, LATE_FILTER).pk)

    assert "Strict 6 1 1 0 Tolerant 6 6 6 4" in report
    assert "First valid tolerant parse: fragment 1, 500 ms early, valid but wrong" in report
    assert (
        "Required fields closed: fragment 3, 300 ms early, valid but wrong "
        'would send {"customer": "Acme Ltd"} unwritten limit'
    ) in report
    assert "Warming's guess: fragment 6, 0 ms early, right" in report
    assert backend.hits == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_judged_alike(audit_file, encoding):
    report = audit_file(LATE_FILTER, {"inputSchema": ORDERS}, encoding)

    assert "Tolerant 6 6 6 4" in report and "fragment 3, 300 ms early" in report


def test_every_valid_prefix_of_a_rejected_call_is_wrong(audit_file):
    report = audit_file(['{"customer": "Acme"}', "}"])

    assert "The whole call is rejected" in report and "Strict 2 1 1 1" in report


def test_a_huge_call_is_sampled_and_says_so(audit_file, monkeypatch):
    monkeypatch.setattr("tools.management.commands.audit_prefixes.BUDGET", 100_000)

    report = audit_file(['{"customer": "', *["word "] * 20_000, '", "limit": 5}'])

    assert "take too long" in report and "Required fields closed: fragment 20,002" in report


@pytest.mark.parametrize(
    ("fragments", "schema", "cause"),
    [({}, ORDERS, "list of strings"), ([], ORDERS, "no argument text"), (["{"], [], "JSON Schema")],
)
def test_bad_input_is_refused_by_name(audit_file, fragments, schema, cause):
    with pytest.raises(CommandError, match=cause):
        audit_file(fragments, schema)


def test_an_unknown_call_is_refused(db):
    with pytest.raises(CommandError, match="add --schema"):
        audit("fragments.json")


def test_a_schema_that_is_slow_to_check_is_not_checked_for_every_prefix(audit_file, monkeypatch):
    monkeypatch.setattr("tools.schemas.validation.CHECK_SECONDS", 0.02)
    monkeypatch.setattr("tools.management.commands.audit_prefixes.SECONDS", 0.01)
    backtracking = {"properties": {"code": {"pattern": "^(a|aa)+$"}}}

    report = audit_file(['{"code": "' + "a" * 80 + "!", *["!"] * 500, '"}'], backtracking)

    assert "Judging every prefix would take too long" in report
