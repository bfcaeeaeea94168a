from django.contrib.auth.models import Permission
from django.urls import reverse

from assistant.conversations.learning import learn
from assistant.models import Message, SelectionFeedback, Turn
from selection.examples import forget_conversation
from selection.models import Example
from selection.refresh import embed_pending
from tools.models import Assistant

PLAYGROUND = reverse("admin:selection_playground_changelist")
REPORT = reverse("admin:selection_selectionreport_changelist")


def test_the_playground_ranks_the_named_users_tools(shelf, admin_client):
    def page(user):
        return admin_client.post(PLAYGROUND, {"user": user, "message": "Time in Lima?"})

    assert page("alice").context["rows"][0][1].name == "city_clock"
    assert "No enabled tool is granted" in page("admin").text
    assert "No user has that name" in page("nobody").text


def test_the_playground_uses_the_viewers_lessons_and_says_that_it_omits_others(shelf, client):
    boss, hungry = shelf.member("boss", is_staff=True, is_superuser=True), "The cat needs feeding"
    for user in (boss, shelf.user):
        shelf.called("zorp", after="Biscuit the cat needs her dinner", user=user)
    learn()
    embed_pending()
    client.force_login(boss)

    own, other = (
        client.post(PLAYGROUND, {"user": user, "message": hungry}) for user in ("boss", "alice")
    )

    assert own.context["rows"][0][1].name == "zorp" != other.context["rows"][0][1].name
    assert "leaves out the lessons" in other.text and "leaves out the lessons" not in own.text


def test_the_playground_ranks_within_an_assistant(shelf, admin_client):
    music = Assistant.objects.create(name="music", tools=["play_song"])
    trial = {"user": "alice", "assistant": music.pk, "message": "Time in Lima?"}
    assert "may not use that assistant" in admin_client.post(PLAYGROUND, trial).text

    music.groups.add(shelf.group)

    assert list(admin_client.post(PLAYGROUND, trial).context["sent"]) == ["play_song"]


def reported(call):
    message = Message.objects.get(turn=call.turn, role="user")
    return SelectionFeedback.objects.create(turn_id=call.turn, message=message)


def test_the_report_counts_what_was_sent_and_billed(shelf, admin_client):
    old, new = (shelf.called("zorp", after="My secret plan", rank=rank) for rank in (1, 17))
    card = {"permitted": 30, "fallback": "timeout"}
    usage = {"rounds": 3, "input_tokens": 900, "cached_tokens": 600}
    Turn.objects.filter(pk=old.turn).update(selection=card, **usage)
    card |= {"loading_rounds": 1, "calls": 4, "missed": ["city_clock"]}
    Turn.objects.filter(pk=new.turn).update(selection=card, **usage)

    page = admin_client.get(REPORT)

    calls, offers = page.context["calls"], page.context["offers"]
    assert [(bar.label, bar.calls) for bar in calls.bars if bar.calls] == [("1", 1), ("16–25", 1)]
    assert (offers.input_tokens, offers.cached_tokens) == (1800, 1200)
    assert (offers.loading_rounds, offers.fallbacks) == (1, [("timeout", 2)])
    assert "3 of 4 calls" in page.text and offers.most_missed == [("city_clock", 1)]
    assert "secret plan" not in page.text


def test_a_reported_message_is_quoted_until_it_is_made_an_example(shelf, admin_client):
    miss = shelf.called("zorp", after="Feed <b>the cat</b>", rank=17)
    Turn.objects.update(selection={"permitted": 0, "missed": ["zorp"]})
    handle = reverse("admin:selection_report", args=[reported(miss).pk])

    page = admin_client.post(handle, {"tool": "zrop"}, follow=True)
    assert "Give the exact name" in page.text
    assert "Feed &lt;b&gt;the cat" in page.text and 'value="zorp"' in page.text

    for _ in range(2):
        page = admin_client.post(handle, {"tool": "zorp"}, follow=True)

    assert Example.objects.get(tool__name="zorp").text == "Feed <b>the cat</b>"
    assert "the cat" not in page.text
    forget_conversation(miss.workspace_id)
    assert not Example.objects.exists()


def test_staff_see_only_what_their_permissions_allow(shelf, client):
    report = reported(shelf.called("zorp", after="My secret plan", rank=17))
    staff = shelf.member("sam", is_staff=True)
    client.force_login(staff)
    assert [client.get(url).status_code for url in (PLAYGROUND, REPORT)] == [403, 403]

    staff.user_permissions.add(Permission.objects.get(codename="view_selectionreport"))

    page = client.get(REPORT)
    assert (page.status_code, "secret plan" in page.text) == (200, False)
    assert client.post(reverse("admin:selection_report", args=[report.pk])).status_code == 403
