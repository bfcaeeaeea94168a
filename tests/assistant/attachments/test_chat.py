"""Attachments, and a full context, through the whole API."""

from base64 import b64encode

from assistant.models import Attachment, Conversation
from tests.assistant.attachments.samples import image


def notices(heard):
    return " ".join(notice["text"] for notice in heard.custom("notice"))


def test_a_conversation_with_an_image_can_move_to_a_model_that_reads_only_text(
    alice, outsider, model, settings
):
    settings.TOOLCRIB_TEXT_ONLY_MODELS = ["openai-chat:scripted"]
    first = alice.says("What is this?", files=[("red.png", image())], model="anthropic:scripted")

    second = alice.says("And now?", to=first.conversation, model="openai-chat:scripted")

    sent = [b64encode(image()).decode() in str(request.body) for request in model.requests]
    assert sent == [True, False]
    assert second.text == "Done." and "can't see red.png" in notices(second)
    path = f"/api/attachments/{Attachment.objects.get().id}/"
    assert (alice.http.get(path).content, outsider.http.get(path).status_code) == (image(), 404)


def test_one_bad_file_refuses_the_message_and_nothing_is_kept(alice, model):
    heard = alice.says("Compare", files=[("good.txt", b"Fine"), ("bad.pdf", b"%PDF-1.7")])

    assert heard.status == 400 and "bad.pdf" in heard.detail and "damaged" in heard.detail
    assert not model.requests and not Conversation.objects.exists()


def test_a_conversation_that_outgrows_the_context_goes_on_and_says_so(alice, model, settings):
    settings.TOOLCRIB_CONTEXT_TOKENS = 8000
    first = alice.says("Read", files=[("old.txt", b"alpha " * 2000)])

    second = alice.says("And this", to=first.conversation, files=[("new.txt", b"gamma " * 2000)])

    assert second.text == "Done." and "oldest 2 messages" in notices(second)
    assert [word in str(model.requests[1].body) for word in ("alpha", "gamma")] == [False, True]
    assert len(alice.reads(first.conversation)["messages"]) == 4
