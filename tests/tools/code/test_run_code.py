"""`run_code`, through the whole API and a real sandbox."""

import json
from decimal import Decimal
from importlib import import_module

import psutil
import pytest
from django.apps import apps
from django.core.exceptions import ValidationError

from assistant.conversations.learning import new_successes
from tests.support.agent import agent_of
from tests.support.chat import eventually
from tests.support.desk import TEXT, listed, schema_with
from tests.support.model import Script
from tools.fairness import PerUserSemaphore
from tools.models import Budget, Call, Rule, Spend, Tool, Workspace

ROWS = [{"id": n, "note": "x" * 80} for n in range(2000)]
FIND = "call('find_invoices', {'client': 'Acme'})"


def fork_servers():
    alive = (child for child in psutil.Process().children() if child.status() != "zombie")
    return [child for child in alive if "tools.code.fork_server" in child.cmdline()]


def sandboxes():
    return [run for server in fork_servers() for run in server.children()]


def test_code_answers_with_what_it_printed_and_its_last_value(runs, model):
    runs("print('Total'); {'sum': 6 * 7}")

    assert model.requests[-1].results == ["Total\n{'sum': 42}"]


def test_code_reads_all_of_a_result_and_a_file_of_its_own_conversation(runs, alice, model, backend):
    backend.body = ROWS
    model.will_call("find_invoices", client="Acme")
    turn = alice.says("Find", files=[("a.csv", b'n,note\n2,"a\nb"\n3,c\n')])
    code = "import csv\nrows = csv.DictReader(file_1.splitlines(True))\n"
    code += "sum(int(row['n']) for row in rows), result_1[-1]['id']"

    assert "run_code" in model.requests[-1].results[0]
    assert runs(code, to=turn.conversation)["result"] == "(5, 1999)"
    assert "there is no result_1 here" in runs("result_1")["result"]


def test_calls_from_code_are_whole_and_logged_but_not_in_the_history(runs, alice, model, backend):
    backend.body, backend.headers = ROWS, {"X-Total-Count": "4000"}

    call = runs(f"len({FIND} + {FIND}), headers()")

    conversation = call["turn"].conversation
    assert call["result"].startswith("(4000, {'x-total-count': '4000'})")
    assert "X-Total-Count: 4000" in call["result"]
    made = Call.objects.filter(parent=call["id"]).values_list("channel", "state", "source_name")
    assert list(made) == [("code", "done", "desk")] * 2
    [stored] = alice.calls_in(conversation)
    assert stored["calls"] == call["calls"] and len(call["calls"]) == 2
    alice.says("Thanks", to=conversation)
    assert model.requests[-1].results == [call["result"]]
    assert new_successes() == []


@pytest.mark.parametrize(
    ("code", "why"),
    [
        ("call('send_mail', {'to': 'kim@example.org', 'body': 'Hi'})", "needs the user's approval"),
        ("call('read_salary')", "no such tool"),
        ("call('run_code', {'code': '1'})", "no such tool"),
        ("call('find_invoices', {'client': 5})", "do not fit the schema"),
        ("call('find_invoices', {'client': 'Birch'})", "The rule only forbids"),
    ],
)
def test_a_call_that_may_not_run_raises_and_leaves_nothing_waiting(runs, backend, code, why):
    only_acme = {"client": {"const": "Acme"}}
    Rule.objects.create(name="only", tools=["find_invoices"], everyone=True, arguments=only_acme)

    call = runs(code)

    assert call["state"] == "failed" and why in call["result"]
    assert [made["state"] for made in call["calls"]] == ["invalid"]
    assert backend.hits == [] and not Call.objects.filter(state__in=Call.OPEN).exists()


def test_code_cannot_send_outside_what_it_has_just_read(runs, grant, backend):
    search = listed("web_search", "Search the web.", schema_with({"q": TEXT}), readOnlyHint=True)
    grant([search], source="web")
    Tool.objects.filter(name="web_search").update(sends_outside=True)

    call = runs(f"call('web_search', {{'q': 'rain'}})\ncall('web_search', {{'q': str({FIND})}})")

    assert "Line 2" in call["result"] and "approval" in call["result"]
    assert [tool for tool, _ in backend.ran] == ["web_search", "find_invoices"]


def test_a_client_cannot_send_outside_an_old_file_that_its_code_has_read(
    site, alice, backend, grant
):
    grant([listed("web_search", schema=schema_with({"q": TEXT}), readOnlyHint=True)], source="web")
    Tool.objects.filter(name="web_search").update(sends_outside=True)
    agent = agent_of(site, alice)
    agent.uses("run_code", code=f"save('a.txt', str({FIND}))")
    Workspace.objects.update(sources_read={})  # As after a day.

    told = agent.uses("run_code", code="call('web_search', {'q': file_1})")

    assert "approval" in told.text
    assert len(backend.hits) == 1


def test_text_stays_text_and_a_file_comes_as_its_text_or_handle(runs, backend):
    answers = [
        ("text/plain", b"1.10", "['1.10']"),
        ("application/json", b"1.10", "[1.1]"),
        ("text/plain", b"[not JSON", "['[not JSON']"),
        ("application/zip", b"PK\x03\x04" + bytes(range(256)), "['file_1']"),
    ]
    for media_type, backend.body, shown in answers:
        backend.headers = {"Content-Type": media_type}

        assert runs(f"[{FIND}]")["result"] == shown


def test_numbers_and_cut_emoji_reach_code_as_the_service_wrote_them(runs, backend):
    backend.headers = {"Content-Type": "application/json"}
    answers = {
        b"[0.5, 1.000000000000000001]": "[Decimal('0.5'), Decimal('1.000000000000000001')]",
        b"[99999999999999.99]": "[Decimal('99999999999999.99')]",
        b"[8.999999999999999]": "[Decimal('8.999999999999999')]",
        b"[1e400, 1e-400]": "[Decimal('1E+400'), Decimal('1E-400')]",
        b"[1.50000000000000000000, 1E2]": "[1.5, 100.0]",
        b"[0.30000000000000004, 12345678901234567890123]": (
            "[0.30000000000000004, 12345678901234567890123]"
        ),
    }
    for backend.body, shown in answers.items():
        assert runs(FIND)["result"] == shown
    backend.body = json.dumps(["a\ud83d", "😀", "\\ud83d", "x" * 90_000]).encode()
    assert runs(f"{FIND}[:3]")["result"] == repr(["a\ud83d", "😀", "\\ud83d"])


def test_a_file_that_could_not_be_stored_raises(runs, backend, settings):
    settings.TOOLCRIB_MAX_STORED_MB = 0
    backend.body, backend.headers = b"\0\1\2", {"Content-Type": "application/zip"}

    assert "its file could not be stored" in runs(FIND)["result"]


def test_code_that_only_computes_does_not_wait_for_code_that_calls(runs, settings, monkeypatch):
    monkeypatch.setattr("tools.code.run._waiting_sandboxes", PerUserSemaphore(0))
    assert runs("6 * 7  # Total the call log, and sleep on it.")["result"] == "42"

    settings.TOOLCRIB_CODE_SECONDS = 2
    for code in (FIND, "import time; time.sleep(0)"):
        assert runs(code)["result"].startswith("Not run: no sandbox came free")


def test_code_that_queued_for_its_first_call_prints_and_calls_once(
    alice, model, backend, monkeypatch
):
    monkeypatch.setattr("tools.code.run._waiting_sandboxes", PerUserSemaphore(1))
    code = json.dumps({"code": f"print('Before'); {FIND}; 'After'"})
    model.will(Script(calls=[("run_code", [code])] * 2))

    with alice.starts("Both") as turn:
        with backend.held():
            eventually(lambda: backend.hits and len(sandboxes()) == 1)
        turn.listen()

    assert model.requests[-1].results == ["Before\nAfter"] * 2 and len(backend.hits) == 2


def test_a_runs_calls_share_one_allowance_of_arguments(runs, settings, backend):
    settings.TOOLCRIB_MAX_ARGUMENT_CHARACTERS = 1000

    call = runs("for _ in range(9): call('find_invoices', {'client': 'é' * 400})")

    assert "1,000 characters of arguments in all" in call["result"]
    assert len(backend.hits) == Call.objects.filter(parent=call["id"]).count() == 2


def test_a_decimal_in_arguments_is_sent_as_its_number_or_refused(runs, backend):
    code = (
        "from decimal import Decimal\ncall('find_invoices', {'client': 'A', 'limit': Decimal(%r)})"
    )

    assert "would round" in runs(code % "0.12345678901234567890")["result"]
    runs(code % "12345678901234567890")

    assert backend.ran == [("find_invoices", {"client": "A", "limit": 12345678901234567890})]


def test_code_runs_again_after_the_sandbox_has_failed_to_start(runs, tmp_path):
    assert runs("1")["result"] == "1"
    [server] = fork_servers()
    server.kill()
    eventually(lambda: not fork_servers())
    (no_folder := tmp_path / "file").touch()

    with pytest.MonkeyPatch.context() as patch:
        for name in ("HOME", "XDG_CACHE_HOME"):
            patch.setenv(name, str(no_folder))
        assert "could not be set up" in runs("2")["result"]
    assert runs("2")["result"] == "2"


def test_an_export_lists_the_calls_and_files_of_code(runs, alice):
    turn = runs(f"save('a.txt', str({FIND}))")["turn"]

    exported = alice.http.get(f"/c/{turn.conversation}/export/").text

    assert '- The code called find\\_invoices (done): {"client": "Acme"}' in exported
    assert "Returned: a.txt (`file_1`)" in exported


def test_calls_are_charged_once_and_stop_at_the_budget(runs, alice, backend):
    call = runs(f"{FIND}; 1")  # Free.
    Tool.objects.update(price_per_call=Decimal("0.25"))
    Budget.objects.create(user=alice.user, cost=Decimal("0.5"))
    assert call["state"] == "done"

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("assistant.providers.model.ChatModel.has_unknown_cost", False)
        call = runs(f"for _ in range(9): {FIND}")

    assert "monthly budget" in call["result"] and len(backend.hits) == 1 + 2
    assert Spend.objects.get(user=alice.user).cost == Decimal("0.5")


def test_a_rate_limit_holds_and_a_swallowed_failure_is_still_told(runs, backend):
    Tool.objects.update(calls_per_minute=2)

    call = runs(f"for _ in range(3):\n try: {FIND}\n except Exception: pass\n'ok'")

    assert call["result"] == "ok\n[1 of the code's 3 calls failed.]" and len(backend.hits) == 2


def test_a_saved_file_is_the_users_to_download_and_is_not_read_back(runs, alice):
    call = runs("save('../Köln.csv', 'draft'); save('../Köln.csv', 'a,b\\n' * 9)")

    [file] = call["files"]
    assert file["name"] == "Köln.csv" and "a,b" not in call["result"]
    assert alice.http.get(f"/api/attachments/{file['id']}/").text == "a,b\n" * 9
    assert runs("len(file_1)", to=call["turn"].conversation)["result"] == "36"


def test_errors_and_limits_say_how_to_mend_the_code(runs, settings, backend):
    settings.TOOLCRIB_CODE_CPU_SECONDS, settings.TOOLCRIB_CODE_CALLS = 0.5, 2
    settings.TOOLCRIB_CODE_MEMORY_MB = 20
    told = {
        "x = 1\nimport pandas": "Line 2: import pandas\nModuleNotFoundError: No module named",
        "import numpy": "only the standard library",
        "x = (": "SyntaxError",
        "find_invoices(client='Acme')": "call(name, arguments)",
        "call('find_invoices', client='Acme')": "as one dict",
        "import json; json.loads([])": "already parsed",
        "import decimal; decimal.Decimal(1) + 0.5": "Decimal(str(x))",
        "raise ValueError('x' * 9000)": "[Cut. Not shown: 7,000 characters.]",
        "open('notes.txt')": "no files or network",
        "import threading; threading.Thread().start()": "no threads",
        "def f(): f()\nf()": "RecursionError",
        "import sys; sys.exit('No rows')": "SystemExit: No rows",
        "import os; os._exit(0)": "broke off",
        "import os; os.write(2, b'[1]\\n')": "broke off",
        "save('a.xlsx', 'a,b')": "list of dicts or of lists",
        "save('a.xlsx', [['x' * 40_000]])": "32,767 characters",
        "save('a.json', {})": "text or bytes",
        "print('So far')\nwhile True: pass": "So far\nTimeoutError\nCode may compute for 0.5 s",
        "[0] * 10**9": "hold 20 MB",
        "print('x' * 2_000_000)": "print a summary",
        "'x' * 2_000_000": "End with a summary",
        "a = [1]\nfor _ in range(60): a = [a, a]\na": "Code may",
        "print('x\\n' * 90_000); 1 / 0": "ZeroDivisionError",
        f"while True: {FIND}": "may make 2 calls",
    }

    for code, advice in told.items():
        call = runs(code)
        assert call["state"] == "failed" and advice in call["result"], code
        assert len(call["result"]) < 6000
    assert len(backend.hits) == 2


def test_code_is_stopped_after_its_time_in_all(runs, settings, backend):
    settings.TOOLCRIB_CODE_SECONDS, backend.delay = 1, 3

    call = runs(FIND)

    assert "stopped after 1 s" in call["result"]
    assert not Call.objects.filter(state__in=Call.OPEN).exists()


def test_sleeping_code_is_stopped_too(runs, settings):
    runs("1")  # The sandbox may have to be built.
    settings.TOOLCRIB_CODE_SECONDS = 1

    assert "stopped after 1 s" in runs("import time; time.sleep(600)")["result"]
    eventually(lambda: not sandboxes())


def test_stop_ends_the_code_and_a_user_has_two_sandboxes_at_most(alice, model, backend):
    backend.delay = 3
    model.will(Script(calls=[("run_code", [json.dumps({"code": f"while True: {FIND}"})])] * 5))

    with alice.starts("Go on for ever") as turn:
        turn.listen(until=lambda heard: len(heard.custom("progress")) == 2)
        assert len(sandboxes()) == 2
        alice.cancels(turn.id)
        turn.listen()

    assert turn.ending == "cancelled"
    assert set(Call.objects.values_list("state", flat=True)) == {"cancelled"}
    eventually(lambda: not sandboxes())


def test_a_setting_turns_it_off(runs, alice, model, backend, settings):
    settings.TOOLCRIB_RUN_CODE, backend.body = False, ROWS
    assert runs("1")["state"] == "invalid"
    model.will_call("find_invoices", client="Acme")

    alice.says("Find")

    assert "run_code" not in json.dumps(model.requests[-1].body)


def test_a_user_without_tools_cannot_run_code(outsider, model):
    model.will_call("run_code", code="1")

    assert outsider.says("Work it out").states == ["invalid"]
    assert model.requests[0].tool_names == []


def test_no_tool_takes_the_name(grant):
    grant([listed("run_code")], source="shell")
    tool = Tool.objects.get(name="shell_run_code")
    tool.name = "run_code"

    with pytest.raises(ValidationError, match="built in"):
        tool.full_clean()


def test_a_tool_that_had_the_name_is_renamed_on_upgrade(grant):
    grant([listed("execute")], source="shell")
    Tool.objects.update(name="run_code")

    import_module("tools.migrations.0014_calls_from_code").rename_tool(apps, None)

    assert Tool.objects.get().name == "shell_run_code"
