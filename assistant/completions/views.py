"""The views at /v1: listing models, and answering a chat with a turn."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from functools import partial
from typing import Any

from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from rest_framework.exceptions import APIException
from rest_framework.request import Request

from assistant.api.authentication import BearerAuthentication
from assistant.api.base import StreamView, user_of
from assistant.api.deferred import Deferred
from assistant.api.event_stream import EventStream, Json
from assistant.api.limits import open_streams
from assistant.api.turns import via_of
from assistant.completions import start
from assistant.completions.answer import FAILED, Answer
from assistant.completions.client_tasks import TASK_HEADER, is_task
from assistant.completions.errors import InvalidRequest, error_body
from assistant.completions.request import read_request
from assistant.models import Token, Turn
from assistant.turns import store
from assistant.turns.accepting import Choice, Repeated
from assistant.turns.follow import follow
from assistant.turns.runner import runner
from assistant.turns.start import TurnRunning
from tools import db
from tools.errors import Refusal
from tools.permissions import rights_of

WAIT_SECONDS = 60  # For another turn in the conversation, such as the one after an approval.
SENDER_HEADERS = ("X-OpenWebUI-User-Id", "X-OpenWebUI-Chat-Id")
ANY_ORIGIN = {"Access-Control-Allow-Origin": "*", "Access-Control-Expose-Headers": "X-Should-Retry"}
NO_RETRY = {"X-Should-Retry": "false"}  # OpenAI's SDKs would otherwise retry a 5xx.


class ChatTokenAuthentication(BearerAuthentication):
    scope = Token.Scope.CHAT


class OpenAIView(StreamView):
    """A view that only a `chat` token opens, and whose refusals have OpenAI's shape."""

    authentication_classes = [ChatTokenAuthentication]
    schema = None  # OpenAI documents the format.

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        """Handle the request with CORS headers that allow any origin, and answer preflights.

        That is safe because these views accept only a token, never a cookie.
        """
        if request.method == "OPTIONS":
            wanted = request.headers.get("Access-Control-Request-Headers", "")
            headers = {"Access-Control-Allow-Headers": wanted, "Access-Control-Max-Age": "7200"}
            return HttpResponse(status=204, headers=ANY_ORIGIN | headers)
        response = super().dispatch(request, *args, **kwargs)
        for name, value in ANY_ORIGIN.items():
            response[name] = value
        return response

    def handle_exception(self, error: Exception) -> Any:
        refused = super().handle_exception(error)  # The API's own answer, or else it raises.
        status = refused.status_code
        fields = (
            {"param": error.param, "code": error.code} if isinstance(error, InvalidRequest) else {}
        )
        headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
        body = error_body(refused.data["detail"], status, **fields)
        return JsonResponse(body, status=status, headers=headers)


class Models(OpenAIView):
    def get(self, request: Request, model_name: str = "") -> JsonResponse:
        """List the user's assistants and models, or describe the one that is named."""
        rights = rights_of(user_of(request))
        if model_name:
            return JsonResponse(_described(model_name, start.choice_named(rights, model_name)))
        listed = [_described(*named) for named in start.choices_for(rights).items()]
        return JsonResponse({"object": "list", "data": listed})


def _described(name: str, choice: Choice) -> Json:
    title = choice.assistant and choice.assistant.title
    return {
        "id": name,
        "object": "model",
        "created": 0,
        "owned_by": "toolcrib",
        "name": title or name,
    }


class Completions(OpenAIView):
    def post(self, request: Request) -> HttpResponseBase:
        """Answer the last message as an OpenAI chat completion.

        Tools run on the server. If a call needs approval, the answer ends with a link to it.
        """
        headers = request.headers
        sender = [headers.get(name, "") for name in SENDER_HEADERS]
        asked = read_request(request.read(), sender=sender)  # `body` is too small for files.
        asking = start.Asking(
            user_of(request),
            asked,
            via_of(request, [asked.model, asked.system, asked.exchanges[-1].digest]),
            is_task=bool(headers.get(TASK_HEADER)) or is_task(asked),
            is_retry=headers.get("X-Stainless-Retry-Count", "0") != "0",
        )
        return self._respond(asking, deadline=time.monotonic() + WAIT_SECONDS)

    def _respond(self, asking: start.Asking, *, deadline: float) -> HttpResponseBase:
        open_streams.check(asking.user.pk)
        try:
            accepted = start.begin(asking)
            turn, batches, is_new = accepted.turn, runner.launch(accepted).follow(), True
        except Repeated as repeat:
            turn, batches, is_new = repeat.turn, follow(repeat.turn, after=0, alone=True), False
            _set_undelivered(turn, False)
        except TurnRunning as busy:
            if time.monotonic() > deadline:
                raise
            return Deferred(partial(self._respond_after, busy.turn, asking, deadline))
        answer = Answer(turn, batches, model=asking.request.model)
        if not asking.request.stream:
            return Deferred(partial(_whole, answer))
        # Whoever sends an idempotency key means to come back for the answer.
        may_stop = is_new and not asking.via.digest
        return EventStream(_stream(answer, asking.request.include_usage, may_stop=may_stop))

    async def _respond_after(self, running: Turn, asking: start.Asking, deadline: float) -> Any:
        """Wait for the conversation's running turn to end, and then try the request again."""
        with open_streams.holding(asking.user.pk, check=False), suppress(TimeoutError):
            async with asyncio.timeout(deadline - time.monotonic()):
                async for _ in follow(running, after=0):
                    pass

        def try_again() -> HttpResponseBase:
            ChatTokenAuthentication().authenticate(self.request)  # It may have been revoked.
            return self._respond(asking, deadline=deadline)

        try:
            return await db.run(try_again)
        except (APIException, Refusal, ValidationError) as error:
            return self.handle_exception(error)


async def _whole(answer: Answer) -> HttpResponseBase:
    """Wait for the turn to end, and return its answer as one JSON response.

    If the client hangs up first, the turn goes on, so that a retry can collect the answer.
    """
    try:
        with open_streams.holding(answer.turn.user_id, check=False):
            body = await answer.whole()
    except asyncio.CancelledError:
        await asyncio.shield(db.run(_set_undelivered, answer.turn, True))
        raise
    return (
        JsonResponse(body, status=FAILED, headers=NO_RETRY) if answer.error else JsonResponse(body)
    )


async def _stream(answer: Answer, include_usage: bool, *, may_stop: bool) -> AsyncIterator[bytes]:
    """Stream the answer. With `may_stop`, hanging up stops the turn, as a client's Stop does."""
    try:
        with open_streams.holding(answer.turn.user_id, check=False):
            async with aclosing(answer.chunks(include_usage=include_usage)) as chunks:
                async for chunk in chunks:
                    yield chunk
    finally:
        if may_stop and not answer.has_ended:
            runner.cancel(answer.turn.pk)
            await asyncio.shield(db.run(store.request_stop, Turn.objects.filter(pk=answer.turn.pk)))


def _set_undelivered(turn: Turn, is_undelivered: bool) -> None:
    Turn.objects.filter(pk=turn.pk).update(is_undelivered=is_undelivered)
