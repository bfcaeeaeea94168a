"""Starting a read while the model is still writing it."""

from collections.abc import Awaitable

from tools.arguments import Draft, FinishedCall
from tools.execution import Result
from tools.models import User
from tools.permissions import Permitted


class Warmer:
    """The guesses made during one reply."""

    def __init__(self, *, user: User, permitted: Permitted) -> None:
        self._user, self._permitted = user, permitted

    def watch(self, draft: Draft) -> None:
        """Called on the event loop after each fragment."""

    def take(self, call: FinishedCall) -> Awaitable[Result] | None:
        """The early read for exactly these arguments, if there is one."""
        return None

    async def close(self) -> None:
        """Discard the guesses that were not taken, and store the counts."""
