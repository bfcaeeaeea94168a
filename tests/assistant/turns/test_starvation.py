"""What one user does holds up nobody else."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from django.db import connection

from assistant.api import limits
from assistant.models import Message, Turn
from assistant.turns import start
from assistant.turns.feed import BYTES_PER_CHUNK, in_chunks
from assistant.turns.runner import runner
from tests.support.chat import eventually
from tests.support.model import Script
from tools import db
from tools.fairness import CpuAllowance, current_user


def occupy(release, *, users, jobs):
    """Fill the worker's database threads with jobs that wait, as slow queries would."""

    def hold_a_connection():
        connection.ensure_connection()
        release.wait(60)

    async def as_user(user):
        current_user.set(user)
        await asyncio.gather(*(db.run(hold_a_connection) for _ in range(jobs)))

    return [asyncio.run_coroutine_threadsafe(as_user(-n), runner._loop) for n in range(users)]


def test_one_users_slow_work_leaves_threads_for_others(alice):
    jobs = occupy(release := threading.Event(), users=1, jobs=40)

    assert alice.says("Hello").text == "Done." and not jobs[0].done()

    release.set()
    jobs[0].result()


def test_leases_and_cancels_wait_for_nobody(alice, model):
    model.will(Script(text="Well", ending="stall"))
    with alice.starts("Think") as turn:
        turn.listen(until=lambda heard: heard.text)
        jobs = occupy(release := threading.Event(), users=20, jobs=2)
        lease = Turn.objects.get().lease_until

        asyncio.run_coroutine_threadsafe(runner._renew_leases(), runner._loop).result(20)
        Turn.objects.update(cancel_requested=True)  # As another worker would.

        assert Turn.objects.get().lease_until > lease
        assert eventually(lambda: model.streams_open == 0)
        release.set()
        assert turn.listen().ending == "cancelled" and [job.result() for job in jobs]


def test_a_user_may_keep_only_so_many_streams_open(alice, model, monkeypatch):
    monkeypatch.setattr(limits.open_streams, "most", 3)
    model.will(Script(text="Well", ending="stall"))
    with alice.starts("Think") as turn:
        turn.listen(until=lambda heard: heard.text)
        path = f"/api/turns/{turn.id}/events/"
        with ExitStack() as open_streams:
            readers = [open_streams.enter_context(alice.opens("GET", path)) for _ in range(3)]
            assert [reader.status for reader in readers] == [200, 200, 429]

        def may_read_again():
            with alice.opens("GET", path) as reader:
                return reader.status == 200

        assert eventually(may_read_again)


def test_a_reader_is_handed_little_at_a_time():
    events = [b"x" * size for size in [100] * 2000 + [200_000, 100]]

    chunks = list(in_chunks(events))

    assert [event for chunk in chunks for event in chunk] == events
    assert all(len(chunk) == 1 or len(b"".join(chunk)) <= BYTES_PER_CHUNK for chunk in chunks)


def test_cpu_is_counted_for_each_user():
    allowance = CpuAllowance(3, rate=0.0001)

    allowance.spend(1, 4)

    assert allowance.left(1) < 0 and allowance.left(2) == 3


@pytest.mark.parametrize("path", ["/api/conversations/{}/", "/c/{}/export/?files"])
def test_answers_that_are_never_read_are_bounded(alice, outsider, monkeypatch, path):
    monkeypatch.setattr(limits.unread_bytes, "most", 10_000_000)
    conversation = alice.says("Hello").conversation
    Message.objects.update(text="x" * 12_000_000)  # More than the sockets hold.

    with alice.http.stream("GET", path.format(conversation)):
        assert alice.http.get("/api/me/").status_code == 429
        assert outsider.http.get("/api/me/").status_code == 200

    assert eventually(lambda: alice.http.get("/api/me/").status_code == 200)


def test_one_users_uploads_are_read_one_at_a_time(alice, outsider, monkeypatch):
    release, started, read_uploads = threading.Event(), [], start.read_uploads

    def read(files, **options):
        if files[0].name == "slow.txt":
            started.append(files)
            release.wait(60)
        return read_uploads(files, **options)

    monkeypatch.setattr(start, "read_uploads", read)
    with ThreadPoolExecutor() as tabs:
        sends = [tabs.submit(alice.says, "Read", files=[("slow.txt", b"a")]) for _ in range(3)]
        eventually(lambda: started)
        bystander, at_once = outsider.says("Read", files=[("quick.txt", b"a")]), len(started)
        release.set()

    assert (bystander.text, at_once) == ("Done.", 1)
    assert [send.result().text for send in sends] == ["Done."] * 3
