"""A guess is sent only where a real call could be, and served only to the call it matches."""

import asyncio
from decimal import Decimal

import pytest
from asgiref.sync import async_to_sync
from django.db import IntegrityError

from tools import db
from tools.calls.arguments import Draft, finish
from tools.calls.execution import Result, execute
from tools.calls.gate import Origin
from tools.models import Call, Source, Tool, User, WarmingCount, Workspace
from tools.permissions import permitted_tools
from tools.warming.warmer import GUESSES_PER_REPLY, Warmer

pytestmark = pytest.mark.django_db(transaction=True)

ACME = '{"customer": "Acme"}'


class Reply:
    """Plays a turn's part."""

    def __init__(self, user):
        self.user = user
        self.warmer = Warmer(origin=Origin(Workspace(user=user)), permitted=permitted_tools(user))

    def write(self, fragment, draft=None):
        draft = draft or Draft("orders")
        draft.write(fragment)
        self.warmer.watch(draft)
        return draft

    async def pause(self):
        """Until every guess has been answered or refused."""
        guesses = [t for t in asyncio.all_tasks() if "Warmer" in t.get_coro().__qualname__]
        await asyncio.gather(*guesses, return_exceptions=True)

    async def dispatch(self, text):
        tool = (await db.run(permitted_tools, self.user)).tools["orders"]
        return (await self.answer(finish(Draft("orders", fragments=[text]), tool))).text

    def answer(self, call):
        early = self.warmer.take(call)
        return early() if early else execute(call, user=self.user, idempotency_key="real")

    def play(self, script):
        async def round_():
            try:
                return await script()
            finally:
                self.wasted_price = await self.warmer.close()

        return async_to_sync(round_)()


@pytest.fixture
def reply(tool, user):
    return Reply(user)


def counts():
    return list(WarmingCount.objects.values_list("hits", "wasted", "wasted_price"))


async def sent(backend):
    async with asyncio.timeout(10):
        while not backend.hits:  # noqa: ASYNC110 (another thread adds them)
            await asyncio.sleep(0.002)


def test_one_guess_serves_one_call(reply, backend):
    async def script():
        reply.write(ACME)
        await reply.pause()
        return [await reply.dispatch(ACME), await reply.dispatch(ACME)]

    assert reply.play(script) == ['{"receipt":"receipt-1"}', '{"receipt":"receipt-2"}']
    assert counts() == [(1, 0, 0)] and WarmingCount.objects.get().saved_ms > 0


def test_a_wrong_guess_is_counted_at_its_price_and_never_seen(reply, backend, caplog):
    async def script():
        draft = reply.write('{"customer": "Acme"')
        await reply.pause()
        reply.write(', "status": "paid"}', draft)
        await reply.pause()
        return await reply.dispatch(draft.text)

    assert "receipt-2" in reply.play(script)
    assert len(backend.hits) == 2 and "receipt" not in caplog.text
    assert counts() == [(1, 1, Decimal("0.25"))] and reply.wasted_price == Decimal("0.25")


@pytest.mark.parametrize("other", ["1.0", "true"])
def test_values_that_python_holds_equal_do_not_match(reply, backend, other):
    async def script():
        reply.write('{"customer": "Acme", "filter[any]": 1}')
        await reply.pause()
        return await reply.dispatch(f'{{"customer": "Acme", "filter[any]": {other}}}')

    assert "receipt-2" in reply.play(script)


def test_a_guess_is_not_served_once_the_tool_has_changed(reply, backend):
    async def script():
        reply.write(ACME)
        await reply.pause()
        await db.run(Source.objects.update, url=f"{backend.url}/v2")
        return await reply.dispatch(ACME)

    assert "receipt-2" in reply.play(script)


@pytest.mark.parametrize(
    "change",
    [
        lambda: Tool.objects.update(warm=False),
        lambda: Tool.objects.update(warm=False, read_only=False),
        lambda: Tool.objects.update(sends_outside=True),
        lambda: Tool.objects.update(calls_per_minute=100),
        lambda: Tool.objects.update(enabled=False),
        lambda: User.objects.update(tools_enabled=False),
        lambda: User.objects.get().tools.clear(),
    ],
)
def test_a_change_during_the_reply_stops_the_guess(reply, backend, change):
    async def script():
        reply.write(ACME)
        await reply.pause()

    change()
    reply.play(script)

    assert backend.hits == [] and counts() == []


def test_what_the_gate_would_reject_is_not_guessed(reply, backend):
    async def script():
        for rest in ("1}", '"a", "limt": 1}', '"a", "customer": "b"}', '"a", "limit": NaN}'):
            reply.write('{"customer": ' + rest)
        await reply.pause()

    reply.play(script)

    assert backend.hits == []


def test_a_guess_that_fails_while_awaited_leads_to_a_proper_dispatch(reply, backend):
    async def script():
        backend.status, backend.delay = 503, 0.15
        reply.write(ACME)
        await sent(backend)
        answer = asyncio.create_task(reply.dispatch(ACME))
        await reply.pause()
        backend.status = 200
        return await answer

    assert reply.play(script) == '{"receipt":"receipt-2"}'
    assert counts() == [(0, 1, Decimal("0.25"))]


@pytest.mark.parametrize(("hung", "served", "hits"), [(0, "read 1", 0), (1, "read 0", 1)])
def test_a_late_guess_races_the_call_and_the_loser_is_waste(reply, monkeypatch, hung, served, hits):
    begun, both = [], asyncio.Event()

    async def read(call, **_):
        number = len(begun)
        begun.append(number)
        if number:
            both.set()
        await (asyncio.Event() if number == hung else both).wait()
        return Result(Call.State.DONE, f"read {number}")

    async def script():
        reply.write(ACME)
        while not begun:  # noqa: ASYNC110 (it waits for another thread)
            await asyncio.sleep(0.002)
        return await asyncio.wait_for(reply.dispatch(ACME), 10)

    monkeypatch.setattr("tools.warming.warmer.execute", read)
    Tool.objects.update(timeout_seconds=0.1)

    assert reply.play(script) == served
    assert counts() == [(hits, 1, Decimal("0.25"))]


def test_a_guess_that_is_not_yet_sent_gives_way_to_the_real_call(reply, backend, user):
    call = finish(Draft("orders", fragments=[ACME]), permitted_tools(user).tools["orders"])

    async def script():
        reply.write(ACME)
        await asyncio.sleep(0)  # Its permission check is now under way.
        await reply.answer(call)
        await reply.pause()

    reply.play(script)

    assert len(backend.hits) == 1 and counts() == []


def test_a_guess_overtaken_before_it_is_sent_costs_nothing(reply, backend):
    async def script():
        reply.write(",", reply.write('{"customer": "Acme"'))
        await reply.pause()

    reply.play(script)

    assert backend.hits == []


def test_a_reply_that_breaks_off_wastes_a_bounded_number_of_reads(reply, backend):
    async def script():
        for number in range(GUESSES_PER_REPLY + 5):
            reply.write(f'{{"customer": "{number}"}}')
        await reply.pause()

    reply.play(script)

    assert len(backend.hits) == GUESSES_PER_REPLY
    assert counts() == [(0, GUESSES_PER_REPLY, GUESSES_PER_REPLY * Decimal("0.25"))]


def test_the_database_refuses_to_warm_a_write(tool):
    with pytest.raises(IntegrityError):
        Tool.objects.update(read_only=False)
