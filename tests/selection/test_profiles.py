import json
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from selection.models import Profile
from selection.profiles import ProfileData, save_profiles, with_profile_state
from selection.refresh import embed_pending
from tools.models import Tool

ZORP = {"tool": "zorp", "use": 3, "requests": ["Feed the cat"], "needs": ["track_parcel"]}


def state():
    return with_profile_state(Tool.objects.all()).get(name="zorp").profile_state


def import_lines(folder, *lines):
    path, errors = folder / "profiles.jsonl", StringIO()
    path.write_text("\n".join(map(json.dumps, lines)))
    call_command("import_profiles", path, stdout=StringIO(), stderr=errors)
    return errors.getvalue()


def exported():
    call_command("export_profiles", stdout=(output := StringIO()))
    return list(map(json.loads, output.getvalue().splitlines()))


def test_a_profile_is_stale_once_the_text_it_was_written_for_changes(shelf):
    Tool.objects.filter(name="zorp").update(input_schema={"type": "object", "title": "Zörp"})
    as_read = Tool.objects.get(name="zorp")
    assert state() == "missing"
    save_profiles([ProfileData(**ZORP)])
    assert state() == "current"

    Tool.objects.filter(name="zorp").update(description="Dispense food.")
    save_profiles([ProfileData(**ZORP)], written_for=[as_read])

    assert state() == "stale"


def test_only_an_edit_replaces_an_edit(shelf, tmp_path):
    save_profiles([ProfileData(**ZORP, edited=True)])

    assert "an admin edited: zorp" in import_lines(tmp_path, ZORP | {"use": 1})
    assert (state(), exported()) == ("edited", [ZORP | {"edited": True}])

    import_lines(tmp_path, ZORP | {"use": 1, "edited": True})
    assert Profile.objects.get().use == 1


def test_unknown_tools_are_left_out_and_the_rest_comes_back(shelf, tmp_path):
    needy = ZORP | {"needs": ["zorp", "track_parcel", "gone"]}

    assert "unknown: gone" in import_lines(tmp_path, needy, ZORP | {"tool": "gone"})
    assert exported() == [ZORP]


@pytest.mark.parametrize("wrong", [{"use": 4}, {"requests": "Feed"}, {"requests": [" "]}])
def test_one_bad_line_stores_nothing(shelf, tmp_path, wrong):
    with pytest.raises(CommandError, match=f"line 2: {next(iter(wrong))}"):
        import_lines(tmp_path, ZORP, ZORP | wrong)

    assert not Profile.objects.exists()


def test_a_profile_counts_in_any_language_once_imported_and_until_deleted(shelf, tmp_path):
    hungry = "Die Katze hat Hunger"
    before = shelf.offer(hungry)

    import_lines(tmp_path, ZORP)
    first, *others = shelf.sent(hungry)
    assert first == "zorp" and "track_parcel" in others[:2]

    Profile.objects.get().delete()
    embed_pending()
    assert shelf.offer(hungry).rank_of("zorp") == before.rank_of("zorp") > 2
