"""Each turn's events in a Redis Stream, for clients that come back through another worker.

An entry holds a run of events, one to a line, and its id is the number of the last one.
"""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple
from uuid import UUID

import redis
import redis.asyncio
from django.conf import settings

from assistant.turns.events import Event, from_json, to_json
from assistant.turns.feed import Feed, in_chunks

logger = logging.getLogger(__name__)

KEEP_RUNNING_SECONDS = 24 * 3600
KEEP_ENDED_SECONDS = 300
ENTRIES_PER_READ = 8
_CLIENT: dict[str, Any] = {"socket_timeout": 3, "socket_connect_timeout": 1, "protocol": 2}


class Heard(NamedTuple):
    events: list[Event]
    ended: bool


def _key(turn: UUID) -> str:
    return f"toolcrib:events:{turn}"


def _number(entry_id: bytes) -> int:
    return int(entry_id.partition(b"-")[0])


def _unpack(entries: list[tuple[bytes, dict[bytes, bytes]]], *, after: int) -> Heard:
    """Decode Redis Stream entries into the events after number `after`, stopping at any gap."""
    heard: list[Event] = []
    ended = False
    for id, fields in entries:
        lines, new = fields[b"events"].split(b"\n"), _number(id) - after - len(heard)
        if new > len(lines):
            break
        heard += map(from_json, lines[-new:])
        ended = fields[b"ended"] == b"1"
    return Heard(heard, ended)


class Relay:
    """Copies turns' events to Redis Streams and reads them back. An outage raises RedisError."""

    def __init__(self) -> None:
        self._redis = redis.asyncio.Redis.from_url(
            settings.REDIS_URL, max_connections=10_000, **_CLIENT
        )
        self._sent: dict[UUID, int] = {}

    async def send(self, feeds: Mapping[UUID, Feed]) -> None:
        """Append each turn's unsent events to its Redis Stream, all in one round trip."""
        self._sent = {turn: self._sent.get(turn, 0) for turn in feeds}
        pipeline = self._redis.pipeline(transaction=False)
        added = []
        for turn, feed in feeds.items():
            sent, count = self._sent[turn], len(feed.events)
            if sent == count:
                continue
            added.append((len(pipeline), turn, count))
            place = sent
            # Small entries, so that a reader holds little.
            for batch in in_chunks(map(to_json, feed.events[sent:])):
                is_new, place = place == 0, place + len(batch)
                ended = b"%d" % (feed.closed and place == count)
                fields: Any = {b"events": b"\n".join(batch), b"ended": ended}
                pipeline.xadd(_key(turn), fields, id=f"{place}-0", nomkstream=not is_new)
            if feed.closed or not sent:
                keep = KEEP_ENDED_SECONDS if feed.closed else KEEP_RUNNING_SECONDS
                pipeline.expire(_key(turn), keep)
        answers = await pipeline.execute(raise_on_error=False)
        for place, turn, count in added:
            # No answer means that the stream is gone, as after a flush: send it all again.
            self._sent[turn] = 0 if answers[place] is None else count

    def has_sent(self, turn: UUID, feed: Feed) -> bool:
        return self._sent.get(turn) == len(feed.events)

    async def listen(self, turn: UUID, *, after: int, seconds: float) -> Heard:
        """Read a turn's events after number `after` from Redis, waiting up to `seconds`."""
        streams: Any = await self._redis.xread({_key(turn): f"{after}-0"}, count=ENTRIES_PER_READ)
        if not streams:
            last: Any = await self._redis.xrevrange(_key(turn), count=1)
            if last and last[0][1][b"ended"] == b"1" and _number(last[0][0]) <= after:
                return Heard([], ended=True)
            if seconds:
                wait = round(seconds * 1000)
                streams = await self._redis.xread(
                    {_key(turn): f"{after}-0"}, count=ENTRIES_PER_READ, block=wait
                )
        return _unpack(streams[0][1] if streams else [], after=after)

    async def close(self) -> None:
        await self._redis.aclose()


def salvage(turn: UUID) -> list[Event]:
    """Read all the events that Redis still has of a turn whose worker died."""
    try:
        with redis.Redis.from_url(settings.REDIS_URL, **_CLIENT) as client:
            entries: Any = client.xrange(_key(turn))
            client.expire(_key(turn), KEEP_ENDED_SECONDS)
    except redis.RedisError:
        logger.warning("Redis is unreachable, so the unfinished reply of turn %s is lost", turn)
        return []
    return _unpack(entries, after=0).events
