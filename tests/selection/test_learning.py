from assistant.conversations.learning import learn, new_successes
from assistant.models import Conversation
from selection.examples import add_examples, forget_conversation
from selection.lessons import LESSONS_A_USER_AND_TOOL
from selection.models import Embedding, Example, Lesson
from selection.refresh import embed_pending
from tests.selection.shelf import CATALOGUE
from tools.models import Call, Tool

HUNGRY = "The cat needs feeding"


def catch_up():
    learn()
    embed_pending()


def test_a_call_teaches_its_user_without_keeping_words_and_is_forgotten(shelf):
    before = shelf.offer(HUNGRY)
    call = shelf.called("zorp", after="Biscuit the cat needs her dinner")
    shelf.called("play_song", after=HUNGRY, state=Call.State.FAILED)

    catch_up()

    assert before.rank_of("zorp") > shelf.offer(HUNGRY).rank_of("zorp") == 1
    assert Lesson.objects.count() == 1
    assert "Biscuit" not in str([list(m.objects.values()) for m in (Lesson, Example, Embedding)])

    forget_conversation(call.workspace_id)
    assert shelf.offer(HUNGRY).ranks(CATALOGUE) == before.ranks(CATALOGUE)


def test_others_ranks_show_that_a_tool_is_used_but_nothing_of_the_words(shelf):
    secret, bob = "Project Falcon: acquisition of Initech", shelf.member("bob")
    shelf.called("play_song", after="Some jazz")

    def seen_after(message):
        Conversation.objects.filter(user=bob).delete()
        shelf.called("zorp", after=message, user=bob)
        catch_up()
        return shelf.offer(secret)

    unused, right, wrong = shelf.offer(secret), seen_after(secret), seen_after(HUNGRY)

    assert right.ranks(CATALOGUE) == wrong.ranks(CATALOGUE)
    assert right.ranking.get("zorp").score > unused.ranking.get("zorp").score


def test_only_the_newest_lessons_are_kept(shelf):
    for _ in range(2):
        for _ in range(LESSONS_A_USER_AND_TOOL):
            shelf.called("zorp", after=HUNGRY)
        learn()

    assert Lesson.objects.count() == LESSONS_A_USER_AND_TOOL


def test_a_turn_ranks_without_lessons_that_cannot_be_loaded(shelf, monkeypatch):
    shelf.called("zorp", after=HUNGRY)
    learn()
    with monkeypatch.context() as broken:
        broken.setattr("selection.selector.lessons_of", lambda _: 1 / 0)
        without = shelf.offer(HUNGRY)

    assert (without.fallback, shelf.offer(HUNGRY).rank_of("zorp")) == ("", 1)
    assert without.rank_of("zorp") > 1


def test_learning_can_be_switched_off(shelf, settings):
    settings.TOOLCRIB_SELECTION_LEARNS = False
    shelf.called("zorp", after=HUNGRY)

    learn()

    assert not Lesson.objects.exists()


def test_a_disabled_tool_forgets_too(shelf):
    call = shelf.called("zorp", after=HUNGRY)
    add_examples(requests=[(call.tool_id, HUNGRY)], conversation_id=call.workspace_id)
    catch_up()
    Tool.objects.update(enabled=False)

    Conversation.objects.all().delete()
    catch_up()

    assert not Embedding.objects.filter(tool=call.tool).exists()
    assert Embedding.objects.count() == len(CATALOGUE) - 1


def test_a_slow_call_teaches_although_a_later_one_ended_first(shelf):
    slow = shelf.called("zorp", after=HUNGRY, state=Call.State.RUNNING)
    shelf.called("play_song", after="Some jazz", milliseconds=5)
    learn()

    Call.objects.filter(pk=slow.pk).update(state=Call.State.DONE, milliseconds=600_000.5)
    learn()

    assert Lesson.objects.filter(call=slow.pk).exists()
    assert new_successes() == []
