"""What a model reads of a reply's results: packed, within a budget, and the same each time."""

import json
import re

import pytest

from tests.support.model import Script
from tools.calls import shown
from tools.models import Call, StoredItem
from tools.results import storage
from tools.results.packing import LEGEND
from tools.text import compact

KIM = {"login": "kim", "email": "kim@example.org", "is_admin": False}
ROWS = [{"number": n, "author": KIM, "state": "open"} for n in range(60)]


@pytest.fixture(autouse=True)
def media(settings, tmp_path):
    settings.MEDIA_ROOT = tmp_path


@pytest.fixture
def reply(alice, model):
    """Makes one reply's ended calls, from their results."""
    model.will_call("find_invoices", client="Acme")
    alice.says("Find Acme's invoices")
    call = Call.objects.get()

    def make(results, *, read_only=False, failed=()):
        return Call.objects.bulk_create(
            Call(
                user=call.user,
                workspace=call.workspace,
                name="edit",
                source_name="desk",
                sources=["desk"],
                position=n,
                arguments={"number": n},
                read_only=read_only,
                state="failed" if n in failed else "done",
                result=result if isinstance(result, str) else compact(result),
            )
            for n, result in enumerate(results)
        )

    return make


def edited(number):
    address = f"https://example.org/issues/{number}"
    return {"ok": True, "url": address, "log": "same " * 300, "number": number, "author": KIM}


def test_the_model_reads_a_list_packed_and_everyone_else_the_original(alice, model, backend):
    backend.body, backend.headers = ROWS, {"X-Total-Count": "120"}
    model.will_call("find_invoices", client="Acme")

    turn = alice.says("Find Acme's invoices")

    [read], [call] = model.requests[-1].results, alice.calls_in(turn.conversation)
    assert read.startswith(LEGEND) and read.endswith("X-Total-Count: 120")
    assert call["result"].startswith(compact(ROWS)) and len(read) < len(call["result"]) / 4


def test_what_was_cut_is_read_by_code_and_later_requests_repeat_the_same_text(
    alice, model, backend, settings
):
    settings.TOOLCRIB_MAX_RESULT_CHARACTERS, backend.body = 5000, edited(7)
    model.will(Script(calls=[("find_invoices", ['{"client": "Acme"}'])] * 8))
    turn = alice.says("Eight times")
    first = model.requests[-1].results
    settings.TOOLCRIB_MAX_RESULT_CHARACTERS = 50_000

    model.will_call("run_code", code="[len(result_1), result_1[7]['result']['log'].count('same')]")
    alice.says("How long is the last log?", to=turn.conversation)

    assert first[7].endswith("[Cut: see result_1[7].]") and "run_code" in "".join(first)
    assert model.requests[-1].results == [*first, "[8, 300]"]
    alice.http.delete(f"/api/conversations/{turn.conversation}/")
    assert not Call.objects.filter(shown__gt="").exists() and not StoredItem.objects.exists()


def test_many_writes_show_what_differs_and_failures_whole(reply):
    results = [edited(n) for n in range(136)]
    results[90]["ok"], results[130] = False, "HTTP 422: " + "That issue is locked. " * 20
    results[120]["warning"] = "The assignee was ignored, as they are not a member of the project."

    texts = shown.texts_of(calls := reply(results, failed=[130]))

    assert sum(map(len, texts)) < 17_500
    assert json.loads(texts[0]) == results[0] and texts[130] == results[130]
    assert json.loads(texts[120]) == results[120]
    assert texts[77].startswith('{"number":77,') and texts[90].startswith('{"ok":false,"number":90')
    [item] = storage.find(calls[0].workspace_id, re.findall(r"result_\d+", texts[77])).values()
    assert [each["result"] for each in json.loads(storage.read_bytes(item))] == results
    assert item.sources == ["desk"]


def test_reads_are_whole_while_they_fit_and_the_rest_are_previewed(reply):
    page = [{"id": n, "title": f"{n:03} " * 30, "author": KIM} for n in range(100)]

    texts = shown.texts_of(reply([page] * 5, read_only=True))

    assert [text.startswith(LEGEND) for text in texts] == [True, True, True, False, False]
    assert "a list of 100 items" in texts[4] and sum(map(len, texts)) < 50_500


def test_a_result_that_its_tools_own_cap_allows_is_not_cut_for_a_short_one_beside_it(reply):
    results = ["word " * 20_000, "Done."]

    assert shown.texts_of(reply(results, read_only=True)) == results


def test_a_worker_that_decides_late_repeats_the_first_ones_text_and_stores_nothing(reply, settings):
    calls = reply([edited(n) for n in range(30)])
    first = shown.texts_of(calls)
    settings.TOOLCRIB_MAX_RESULT_CHARACTERS = 9000

    assert shown.texts_of(calls) == first and StoredItem.objects.count() == 1


def test_without_room_to_store_the_rest_the_model_is_told_so(reply, settings):
    settings.TOOLCRIB_MAX_STORED_MB = 0.001

    text = "".join(shown.texts_of(reply([edited(n) for n in range(30)])))

    assert "could not be stored" in text and "result_" not in text


def test_indented_json_is_packed_unless_it_ends_like_a_file(reply):
    text = json.dumps(ROWS, indent=2)
    results = [text, f"Found 60.\n{text}", f"{text}\n"]

    data, summed_up, file = shown.texts_of(reply(results, read_only=True))

    assert data.startswith(LEGEND) and summed_up == f"Found 60.\n{data}" and file == f"{text}\n"
