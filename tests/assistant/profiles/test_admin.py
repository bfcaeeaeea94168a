import json

from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

from assistant.profiles.tasks import write_due
from selection.models import Profile, ProfileLanguages
from tests.assistant.admin.helpers import staff_with, submit
from tests.support.desk import DESK
from tools.models import Source, Tool

WRITING = reverse("admin:selection_profile_writing")


def test_the_preview_shows_the_cost_and_a_skipped_source_waits_for_a_click(admin_client, model):
    def post(**more):
        file = SimpleUploadedFile("desk.json", json.dumps({"tools": DESK}).encode())
        url = reverse("admin:tools_source_connect", args=["document"])
        return admin_client.post(
            url, {"name": "desk", "file": file, "credential-kind": "none"} | more, follow=True
        )

    preview = post()
    assert "Writing 2 profiles" in preview.text
    page = post(**{"import": preview.context["digest"], "skip_profiles": "on"})
    write_due()
    assert "Write profiles</button>" in page.text and model.requests == []
    ticked = 'name="skip_profiles" checked'
    assert ticked in post().text and ticked not in post(profiles_asked="1").text

    control = reverse("admin:selection_profile_control", args=[Source.objects.get().pk])
    assert "<progress" in admin_client.post(control, follow=True).text
    write_due()

    assert "2 of 2 tools have a current profile. Spent so far:" in admin_client.get(WRITING).text


def test_an_admin_edits_a_profile_and_deletes_it_to_hand_it_back(admin_client, grant):
    grant(DESK)
    tool = Tool.objects.get(name="send_mail")
    url = reverse("admin:selection_profile_change", args=[tool.pk])

    assert "No tool is named x" in submit(admin_client, url, requests="a", needs="x").text
    submit(admin_client, url, requests="ping <b>Bo\n\nwrite to Al", needs="find_invoices")
    write_due()

    mine = Profile.objects.get(tool=tool)
    assert (mine.requests, mine.needs) == (["ping <b>Bo", "write to Al"], ["find_invoices"])
    listed = admin_client.get(reverse("admin:selection_profile_changelist"))
    assert "ping &lt;b&gt;Bo" in listed.text

    admin_client.post(reverse("admin:selection_profile_delete", args=[tool.pk]), {"post": "yes"})
    write_due()
    submit(admin_client, url)  # Saving no change leaves the profile to the model.

    assert Profile.objects.values_list("requests", "edited").get(tool=tool) == (
        ["ask for send_mail"],
        False,
    )


def test_only_those_who_change_tools_set_languages_or_spend(admin_client, grant):
    grant(DESK)
    reader = staff_with("view_tool")
    control = reverse("admin:selection_profile_control", args=[Source.objects.get().pk])

    assert reader.get(WRITING).status_code == 200
    assert {reader.post(url, {"languages": "x"}).status_code for url in (WRITING, control)} == {403}
    admin_client.post(WRITING, {"languages": "Dutch\r\nTamil"})

    assert ProfileLanguages.current() == ["Dutch", "Tamil"]
