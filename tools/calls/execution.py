"""Running a finished call against its source, within the tool's limits."""

import asyncio
import logging
from decimal import Decimal
from typing import NamedTuple

from django.conf import settings

from tools.calls import rate_limits
from tools.calls.arguments import FinishedCall
from tools.db import storable
from tools.errors import NotConnected, SourceError, Unanswered
from tools.models import Call, Tool, User
from tools.preloading import preload
from tools.shares import Share
from tools.sources import Invocation, kind_of

logger = logging.getLogger(__name__)

UNKNOWN_OUTCOME = (
    "The outcome is unknown: it may or may not have taken effect. It was not retried. "
    "Check before making the call again."
)

_running = Share(32)  # Calls of one user at once.


class Result(NamedTuple):
    state: Call.State
    text: str
    price: Decimal = Decimal(0)
    connect_url: str = ""  # Where the user can give the credential that the call lacked.


async def execute(call: FinishedCall, *, user: User, idempotency_key: str) -> Result:
    """Send the call, once. Whatever goes wrong becomes a result."""
    tool = call.tool
    try:
        await rate_limits.take_permit(tool)
        await preload(f"tools.sources.{tool.source.kind}")
        async with _running.of(user.pk), asyncio.timeout(tool.timeout_seconds):
            invocation = Invocation(tool, call.arguments, user, idempotency_key)
            output = await kind_of(tool.source).run(invocation)
    except NotConnected as error:
        return Result(Call.State.FAILED, _fit(str(error), tool), connect_url=error.url)
    except SourceError as error:
        return Result(Call.State.FAILED, _fit(str(error), tool))
    except Unanswered as error:
        return _unanswered(tool, _fit(str(error), tool))
    except TimeoutError:
        return _unanswered(tool, f"The tool did not answer within {tool.timeout_seconds:g} s.")
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise  # We are being stopped. Otherwise even a cancellation is the tool's own fault.
        # Only the type is passed on: an unforeseen message could hold a credential.
        logger.warning("Tool %s raised %s", tool.name, type(error).__name__)
        return _unanswered(tool, f"The tool broke off with {type(error).__name__}.")
    state = Call.State.FAILED if output.is_error else Call.State.DONE
    return Result(state, _fit(output.text, tool), tool.price_per_call)


def _unanswered(tool: Tool, why: str) -> Result:
    if tool.read_only:
        return Result(Call.State.FAILED, why, tool.price_per_call)
    return Result(Call.State.UNKNOWN, f"{why} {UNKNOWN_OUTCOME}", tool.price_per_call)


def _fit(text: str, tool: Tool) -> str:
    cap = tool.result_cap or settings.TOOLCRIB_MAX_RESULT_CHARACTERS
    if len(text) > cap:
        text = f"{text[:cap]}\n[Cut: only the first {cap:,} of {len(text):,} characters are shown.]"
    return storable(text) if text.strip() else "(The tool returned nothing.)"
