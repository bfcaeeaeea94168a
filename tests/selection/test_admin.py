from django.contrib.auth.models import Permission
from django.urls import reverse

from assistant.models import Turn
from selection.examples import forget_conversation
from selection.models import Example

PLAYGROUND = reverse("admin:selection_playground_changelist")
REPORT = reverse("admin:selection_selectionreport_changelist")


def test_the_playground_ranks_the_named_users_tools(shelf, admin_client):
    def page(user):
        return admin_client.post(PLAYGROUND, {"user": user, "message": "Time in Lima?"})

    assert page("alice").context["rows"][0][1].name == "city_clock"
    assert "No enabled tool is granted" in page("admin").text
    assert "No user has that name" in page("nobody").text


def test_a_miss_is_reported_and_one_click_makes_it_an_example(shelf, admin_client):
    shelf.called("city_clock", after="Time?", rank=1)
    miss = shelf.called("zorp", after="Feed <b>the cat</b>", rank=17)
    search = shelf.called("find_tools", after="")
    search.turn = miss.turn
    search.save()
    card = {"permitted": 30, "tokens_sent": 100, "tokens_unfiltered": 400, "fallback": "timeout"}
    Turn.objects.filter(pk=miss.turn).update(selection=card)

    page = admin_client.get(REPORT)

    calls, offers = page.context["calls"], page.context["offers"]
    assert [(bar.label, bar.calls) for bar in calls.bars if bar.calls] == [("1", 1), ("16–25", 1)]
    assert (calls.rescues, offers.tokens_saved, offers.fallbacks) == (1, 300, [("timeout", 1)])
    assert "Feed &lt;b&gt;the cat" in page.text

    page = admin_client.post(reverse("admin:selection_miss", args=[miss.pk]), follow=True)

    assert Example.objects.get(tool__name="zorp").text == "Feed <b>the cat</b>"
    assert page.context["misses"] == []
    forget_conversation(miss.conversation_id)
    assert not Example.objects.exists()


def test_staff_see_only_what_their_permissions_allow(shelf, client):
    miss = shelf.called("zorp", after="My secret plan", rank=17)
    staff = shelf.member("sam", is_staff=True)
    client.force_login(staff)
    assert [client.get(url).status_code for url in (PLAYGROUND, REPORT)] == [403, 403]

    staff.user_permissions.add(Permission.objects.get(codename="view_selectionreport"))

    page = client.get(REPORT)
    assert (page.status_code, "secret plan" in page.text) == (200, False)
    assert client.post(reverse("admin:selection_miss", args=[miss.pk])).status_code == 403


def test_a_miss_is_shown_whole_until_its_words_are_an_example(shelf, admin_client):
    request = "Feed the cat. " * 50 + "The door code is 4711."
    first, _ = (shelf.called("zorp", after=request, rank=17) for _ in range(2))
    assert request in admin_client.get(REPORT).text

    page = admin_client.post(reverse("admin:selection_miss", args=[first.pk]), follow=True)

    assert page.context["misses"] == []
