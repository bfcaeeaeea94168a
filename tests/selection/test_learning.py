from assistant.conversations.learning import learn, new_successes
from assistant.models import Conversation
from selection.examples import LESSONS_A_USER_AND_TOOL, add_examples, forget_conversation
from selection.models import Embedding, Example, Lesson
from selection.refresh import embed_pending
from tests.selection.shelf import CATALOGUE
from tools.models import Call, Tool

HUNGRY = "The cat needs feeding"


def catch_up():
    learn()
    embed_pending()


def test_successful_calls_teach_without_keeping_words_and_are_forgotten(shelf):
    before = shelf.offer(HUNGRY).ranks
    calls = [
        shelf.called("zorp", after="Give my kitten Biscuit her dinner", user=shelf.member(name))
        for name in ("bob", "carol", "dave")
    ]
    shelf.called("play_song", after=HUNGRY, state=Call.State.FAILED)

    catch_up()

    assert shelf.offer(HUNGRY).rank_of("zorp") == 1
    assert Lesson.objects.count() == 3
    assert "Biscuit" not in str([list(m.objects.values()) for m in (Lesson, Example, Embedding)])

    forget_conversation(calls[0].conversation_id)
    assert Lesson.objects.count() == 2
    Conversation.objects.all().delete()
    catch_up()
    assert shelf.offer(HUNGRY).ranks == before


def test_one_user_cannot_skew_the_ranking_of_others(shelf):
    mallory = shelf.member("mallory")
    for _ in range(2):
        for _ in range(12):
            shelf.called("zorp", after="What's the time in Tokyo?", user=mallory)
        for name in list(CATALOGUE)[:12]:
            shelf.called(name, after="Will it rain tomorrow?", user=mallory)
        catch_up()

    assert Lesson.objects.filter(tool__name="zorp").count() == LESSONS_A_USER_AND_TOOL
    for message, tool in {
        "What's the time in Tokyo?": "city_clock",
        "Will it rain tomorrow?": "weather_forecast",
        "How much is 20 euros in yen?": "convert_currency",
        "Write to Bob that I'm late": "send_mail",
    }.items():
        assert shelf.offer(message).rank_of(tool) <= 2


def test_learning_can_be_switched_off(shelf, settings):
    settings.TOOLCRIB_SELECTION_LEARNS = False
    shelf.called("zorp", after=HUNGRY)

    learn()

    assert not Lesson.objects.exists()


def test_a_disabled_tool_forgets_too(shelf):
    call = shelf.called("zorp", after=HUNGRY)
    add_examples(requests=[(call.tool_id, HUNGRY)], conversation_id=call.conversation_id)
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
