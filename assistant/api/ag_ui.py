"""The endpoint for stock AG-UI clients. Their history, tools, state and context are ignored."""

from dataclasses import replace
from typing import Any

from django.http import StreamingHttpResponse
from rest_framework import serializers
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request

from assistant.api.approvals import MOST_DECIDED
from assistant.api.base import StreamView, streams, valid
from assistant.api.serializers import (
    DecisionSerializer,
    Input,
    MessageSerializer,
    ModelChoiceSerializer,
)
from assistant.api.turns import IDEMPOTENCY_KEY, once
from assistant.turns import start
from assistant.turns.accepting import AcceptedTurn, Via
from assistant.turns.decisions import Decision, decide
from tools.models import User


class ResumeSerializer(Input):
    interruptId = serializers.UUIDField()
    status = serializers.ChoiceField(["resolved", "cancelled"])
    payload = serializers.DictField(
        default=dict,
        allow_null=True,
        help_text="`approved`; optional `editedArgs`, `reason` and `onFailure`.",
    )


class RunSerializer(Input):
    threadId = serializers.CharField(max_length=200)
    messages = serializers.ListField(default=list)
    resume = serializers.ListSerializer[Any](
        child=ResumeSerializer(),
        default=list,
        allow_null=True,
        max_length=MOST_DECIDED,
    )
    forwardedProps = serializers.JSONField(
        default=dict, allow_null=True, help_text="`model` and `assistant`."
    )


class Run(StreamView):
    @streams(RunSerializer, parameters=[IDEMPOTENCY_KEY])
    def post(self, request: Request) -> StreamingHttpResponse:
        """Run an AG-UI request and stream its events.

        If `resume` answers interrupts, their tool calls are run or declined. Otherwise the last
        user message is sent.
        """
        return once(request, _begin, run=valid(RunSerializer, request.data))


def _begin(*, user: User, run: dict[str, Any], via: Via) -> AcceptedTurn:
    decisions, thread = [_decision(answer) for answer in run["resume"] or ()], run["threadId"]
    if decisions and not _spoke_since(decisions[0], run["messages"]):
        model = valid(ModelChoiceSerializer, _choices(run))["model"]
        accepted = decide(user=user, decisions=decisions, model=model, via=via)
    elif any(decision.approve for decision in decisions):
        raise ValidationError({"resume": ["Approve first, then send the new message."]})
    else:  # A new message withdraws whatever is waiting.
        message = _message(run)
        accepted = start.send_message(user=user, client_thread=thread, via=via, **message)
    return replace(accepted, client_thread=thread)


def _message(run: dict[str, Any]) -> dict[str, Any]:
    return valid(MessageSerializer, {"text": _last_user_text(run["messages"]), **_choices(run)})


def _choices(run: dict[str, Any]) -> dict[str, Any]:
    """The `model` and `assistant` that an AG-UI request names in its `forwardedProps`, if any."""
    props = run["forwardedProps"]
    return {k: props[k] for k in ("model", "assistant") if isinstance(props, dict) and k in props}


def _spoke_since(decision: Decision, messages: list[Any]) -> bool:
    """Whether the client's messages end with a user message sent after the waiting call."""
    return any(map(_is_from_user, messages[-1:])) and str(decision.approval) in str(messages[:-1])


def _is_from_user(message: Any) -> bool:
    return isinstance(message, dict) and message.get("role") == "user"


def _decision(answer: dict[str, Any]) -> Decision:
    payload = answer["payload"] or {}
    approved = payload.get("approved") if answer["status"] == "resolved" else False
    if not isinstance(approved, bool):
        raise ValidationError({"payload": ['Say "approved": true or false.']})
    fields = {"arguments": payload.get("editedArgs"), "reason": payload.get("reason") or None}
    fields["on_failure"] = payload.get("onFailure") or "wait"
    decision = valid(DecisionSerializer, {"approve": approved, **fields})
    del decision["model"]
    return Decision(answer["interruptId"], **decision)


def _last_user_text(messages: list[Any]) -> str:
    last: dict[str, Any] = next(filter(_is_from_user, reversed(messages)), {})
    content = last.get("content")
    texts = []
    for part in content if isinstance(content, list) else [{"type": "text", "text": content}]:
        match part:
            case {"type": "text", "text": str(text)}:
                texts.append(text)
            case _:
                problem = "Send a user message of text. Files go to the attachment endpoints."
                raise ValidationError({"messages": [problem]})
    return "\n".join(texts)
