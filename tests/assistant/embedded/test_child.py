import sys

from assistant.embedded.child import Child, wait_until
from assistant.embedded.home import Home

SLEEP = "import time; time.sleep(60)"


def test_a_copy_left_by_an_earlier_supervisor_is_ended_first(tmp_path):
    left, new = (Child(Home(tmp_path), "sleeper", [sys.executable, "-c", SLEEP]) for _ in range(2))
    left.start()

    new.start()

    assert wait_until(lambda: not left.running, seconds=30)
    assert new.running
    new.stop()


def test_a_stale_process_id_ends_nobody(tmp_path):
    home = Home(tmp_path)
    bystander, child = (Child(home, name, [sys.executable, "-c", SLEEP]) for name in "ab")
    bystander.start()
    child.pid_file.write_text(str(bystander.process.pid))

    child.start()
    child.stop()

    assert bystander.running
    bystander.stop()
