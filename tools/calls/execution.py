"""Sending a finished call to its source, within the tool's limits."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from functools import cache, partial
from typing import NamedTuple

from django.conf import settings
from redis import RedisError

from tools.calls.arguments import FinishedCall
from tools.calls.files import read_given
from tools.calls.progress import CallTimer, Listener
from tools.db import storable
from tools.errors import NotConnected, SourceError, Unanswered
from tools.fairness import PerUserSemaphore
from tools.models import Call, StoredItem, Tool, User
from tools.preloading import preload
from tools.results import contents
from tools.results.parts import IN_MEMORY_BYTES, Part, in_thread
from tools.sources import Invocation, Output, kind_of

logger = logging.getLogger(__name__)

UNKNOWN_OUTCOME = (
    "The outcome is unknown: it may or may not have taken effect. It was not retried. "
    "Check before making the call again."
)

slots = PerUserSemaphore(32)  # Held around `execute`, until the answer is out of memory.


class Result(NamedTuple):
    """The outcome of running a call: its final state, text, files and price."""

    state: Call.State
    text: str
    price: Decimal = Decimal(0)
    connect_url: str = ""  # Where the user can give the credential that the call lacked.
    note: str = ""  # About the answer and not of it, such as its paging headers.
    headers: Mapping[str, str] = {}  # Those that the note shows, as data for code.
    parts: Sequence[Part] = ()  # Its files, and its text if that is long.
    items: Sequence[StoredItem] = ()  # One for each part, once they have been saved.
    is_json: bool = False  # Its source says so of its text.
    summary: str = ""  # What its source said besides the data. Code doesn't get it.
    structured: str = ""  # MCP's `structuredContent` as JSON, if it is short enough to pass on.


async def execute(
    call: FinishedCall, *, user: User, idempotency_key: str, on_progress: Listener | None = None
) -> Result:
    """Send the call to its source once, and return the result. Errors become results too."""
    links = deque[NotConnected](maxlen=1)  # The last one that its server asked the user to open.
    timer = CallTimer(call.tool.timeout_seconds, on_progress)
    result = await _outcome(call, user, idempotency_key, timer, links.append)
    if not links or result.connect_url:
        return result
    note = f"{result.note}\n{_truncated(str(links[0]), call.tool)}".strip()
    return result._replace(note=note, connect_url=storable(links[0].url))


async def _outcome(
    call: FinishedCall,
    user: User,
    key: str,
    timer: CallTimer,
    on_link: Callable[[NotConnected], None],
) -> Result:
    tool = call.tool
    try:
        await _check_rate_limit(tool)
        await preload(f"tools.sources.{tool.source.kind}")
        async with timer.running() as report:
            files = await in_thread(lambda: read_given(call), user_id=user.pk) if call.files else {}
            invocation = Invocation(tool, call.arguments, user, key, files, report, on_link)
            output = await kind_of(tool.source).run(invocation)
    except NotConnected as error:
        return Result(Call.State.FAILED, _truncated(str(error), tool), connect_url=error.url)
    except SourceError as error:
        return Result(Call.State.FAILED, _truncated(str(error), tool))
    except Unanswered as error:
        return _unanswered(tool, _truncated(str(error), tool))
    except TimeoutError:
        return _unanswered(tool, timer.why_timed_out())
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise  # We are being stopped. Otherwise even a cancellation is the tool's own fault.
        # Only the type is passed on: an unforeseen message could hold a credential.
        logger.warning("Tool %s raised %s", tool.name, type(error).__name__)
        return _unanswered(tool, f"The tool broke off with {type(error).__name__}.")
    return await result_of(output, tool=tool, user=user)


async def result_of(output: Output, *, tool: Tool, user: User) -> Result:
    """Turn a source's answer into a result. A long text and each file become parts to store."""
    state = Call.State.FAILED if output.is_error else Call.State.DONE
    cap, text, note = _cap(tool), output.text, output.note
    size = (len(text) if isinstance(text, str) else text.size) + sum(
        file.content.size for file in output.files if not file.is_in_text
    )
    if size > (limit := settings.TOOLCRIB_MAX_RESPONSE_BYTES):
        text = f"The answer is over the limit of {limit:,} bytes, so none of it was kept."
        if tool.read_only:
            return Result(Call.State.FAILED, f"{text} Ask for less.", tool.price_per_call)
        return Result(state, f"The call ran. {text}", tool.price_per_call)
    if output.is_json and isinstance(text, str) and len(text) <= IN_MEMORY_BYTES:
        text = contents.compacted(text)
    files = output.files[: contents.MAX_FILES]
    if len(output.files) > len(files):
        note += f"\n[Only the first {len(files)} of its {len(output.files)} files were kept.]"
    jobs = [partial(contents.file_part, file, cap=cap // len(files)) for file in files]
    if not isinstance(text, str) or len(text) > min(cap, contents.STORED_FROM):
        jobs.insert(0, partial(contents.text_part, text, is_json=output.is_json, cap=cap))
        text = ""
    try:
        parts = [await in_thread(job, user_id=user.pk) for job in jobs]
    except OSError as error:  # Such as a full disk. The call has still run.
        logger.error("Could not keep the answer of %s: %s", tool.name, error.strerror)
        return Result(state, "The call ran, but its answer could not be kept.", tool.price_per_call)
    result = Result(state, storable(text), tool.price_per_call, note=storable(note.strip()))
    structured = output.structured if len(output.structured) <= cap else ""
    result = result._replace(summary=storable(output.summary), structured=storable(structured))
    return result._replace(headers=output.headers, parts=parts, is_json=output.is_json)


async def _check_rate_limit(tool: Tool) -> None:
    """Count a call against the tool's rate limit. Raises if it is over, or Redis is down."""
    if tool.calls_per_minute is None:
        return
    try:
        allowed = await asyncio.to_thread(lambda: _rate_limiter()(tool))
    except RedisError:
        logger.warning("Refused a call to %s: Redis is unreachable", tool.name)
        raise SourceError("Not run: this tool's rate limit can't be checked right now.") from None
    if not allowed:
        limit = f"{tool.calls_per_minute} calls a minute"
        raise SourceError(f"Not run: this tool is limited to {limit}. Try again shortly.")


@cache
def _rate_limiter() -> Callable[[Tool], bool]:
    from limits import RateLimitItemPerMinute
    from limits.storage import RedisStorage
    from limits.strategies import MovingWindowRateLimiter

    storage = RedisStorage(settings.REDIS_URL, socket_timeout=1, socket_connect_timeout=1)
    limiter = MovingWindowRateLimiter(storage)
    return lambda tool: limiter.hit(
        RateLimitItemPerMinute(tool.calls_per_minute or 0), "tool", str(tool.pk)
    )


def _unanswered(tool: Tool, why: str) -> Result:
    """The result of a call that got no answer: failed for a read, unknown for a write."""
    if tool.read_only:
        return Result(Call.State.FAILED, why, tool.price_per_call)
    return Result(Call.State.UNKNOWN, f"{why} {UNKNOWN_OUTCOME}", tool.price_per_call)


def _cap(tool: Tool) -> int:
    return tool.result_cap or int(settings.TOOLCRIB_MAX_RESULT_CHARACTERS)


def _truncated(text: str, tool: Tool) -> str:
    """Cut an error's message to the length that the tool's results may have."""
    cap = _cap(tool)
    if len(text) > cap:
        text = f"{text[:cap]}\n[Cut: only the first {cap:,} of {len(text):,} characters are shown.]"
    return storable(text)
