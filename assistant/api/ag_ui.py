"""The endpoint for stock AG-UI clients. Their history, tools, state and context are ignored."""

from typing import Any

from django.http import StreamingHttpResponse
from rest_framework import serializers
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request

from assistant import entry
from assistant.access import find_thread
from assistant.api.base import StreamView, streams, user_of, valid
from assistant.api.serializers import DecisionSerializer, Input, MessageSerializer
from assistant.api.turns import launch


class ResumeSerializer(Input):
    interruptId = serializers.UUIDField()
    status = serializers.ChoiceField(["resolved", "cancelled"])
    payload = serializers.DictField(
        default=dict, allow_null=True, help_text="`approved`; optional `editedArgs` and `reason`."
    )


class RunSerializer(Input):
    threadId = serializers.CharField(max_length=200)
    messages = serializers.ListField(child=serializers.JSONField(), default=list)
    resume = serializers.ListField(child=ResumeSerializer(), default=list, allow_null=True)
    forwardedProps = serializers.JSONField(default=dict, allow_null=True, help_text="`model`.")


class Run(StreamView):
    @streams(RunSerializer)
    def post(self, request: Request) -> StreamingHttpResponse:
        """Answer the interrupts in `resume`, or else send the last user message."""
        user, run = user_of(request), valid(RunSerializer, request.data)
        if run["resume"]:
            return launch(entry.decide(user=user, decisions=[*map(_decision, run["resume"])]))
        thread, props = run["threadId"], run["forwardedProps"]
        model = {"model": props["model"]} if isinstance(props, dict) and "model" in props else {}
        message = valid(MessageSerializer, {"text": _last_user_text(run["messages"]), **model})
        conversation = find_thread(user, thread)
        return launch(
            entry.send_message(
                user=user, conversation=conversation, client_thread=thread, **message
            )
        )


def _decision(answer: dict[str, Any]) -> entry.Decision:
    payload = answer["payload"] or {}
    approved = payload.get("approved") if answer["status"] == "resolved" else False
    if not isinstance(approved, bool):
        raise ValidationError({"payload": ['Say "approved": true or false.']})
    fields = {"arguments": payload.get("editedArgs"), "reason": payload.get("reason") or ""}
    decision = valid(DecisionSerializer, {"approve": approved, **fields})
    return entry.Decision(answer["interruptId"], **decision)


def _last_user_text(messages: list[Any]) -> str:
    said = (m for m in reversed(messages) if isinstance(m, dict) and m.get("role") == "user")
    content = next(said, {}).get("content")
    texts = []
    for part in content if isinstance(content, list) else [{"type": "text", "text": content}]:
        match part:
            case {"type": "text", "text": str(text)}:
                texts.append(text)
            case _:
                problem = "Send a user message of text. Files go to the attachment endpoints."
                raise ValidationError({"messages": [problem]})
    return "\n".join(texts)
