import json

import pytest
from django.core.management import CommandError, call_command

from selection.evaluation.cases import read_cases
from selection.json_lines import BadFile
from selection.models import Example


def line(message, *expected):
    return json.dumps({"messages": [{"role": "user", "content": message}], "expected": expected})


def test_imported_examples_count_at_once_and_only_once(shelf, tmp_path, capsys):
    file = tmp_path / "examples.jsonl"
    lines = [line("My kitten is hungry", "zorp"), "", line("Hello", "absent")]
    file.write_bytes("\r\n".join(lines).encode("utf-8-sig"))

    before = shelf.offer("The cat needs feeding").rank_of("zorp")
    call_command("import_examples", file)
    call_command("import_examples", file)

    assert shelf.offer("The cat needs feeding").rank_of("zorp") <= 2 < before
    assert Example.objects.count() == 1
    assert "Skipped 1 of 2 lines. Not available: absent." in capsys.readouterr().err
    file.write_text(lines[-1])
    with pytest.raises(CommandError, match="not available: absent"):
        call_command("import_examples", file)


def test_the_evaluation_compares_lists_misses_and_admits_a_small_catalogue(shelf, tmp_path, capsys):
    file = tmp_path / "cases.jsonl"
    file.write_text(f"{line('Time in Lima?', 'city_clock')}\n{line('Play some jazz', 'zorp')}")

    call_command("evaluate_selection", file, "-k", "1")
    report = capsys.readouterr().out
    call_command("evaluate_selection", file)

    rows = {row[:14].strip(): row[14:].split() for row in report.splitlines()}
    assert rows["selection"][:2] == rows["plain cosine"][:2] == ["50.0%", "50.0%"]
    assert "zorp  'Play some jazz'" in report
    assert "too small" not in report
    assert "too small" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (line("Hi", "a").encode("utf-16"), "not UTF-8"),
        (f"{line('Hi', 'a')}\n{{".encode(), "line 2: each line must be one JSON object"),
        (line("Hi").encode(), "line 1: expected"),
        (line("Hi", "a").replace("user", "assistant").encode(), "must be the user's"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "cases").write_bytes(content)

    with pytest.raises(BadFile, match=cause):
        read_cases(tmp_path / "cases")
