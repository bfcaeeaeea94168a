"""A response whose status is not yet known when its view returns."""

from collections.abc import Awaitable, Callable

from django.http import HttpResponseBase, StreamingHttpResponse


class Deferred(StreamingHttpResponse):
    """A placeholder for a response that `make` builds later, asynchronously.

    The ASGI handler awaits it, holding no thread.
    """

    def __init__(self, make: Callable[[], Awaitable[HttpResponseBase]]) -> None:
        super().__init__(())
        self._make = make

    async def resolve(self) -> HttpResponseBase:
        """Wait for the real response, and give it the headers that middleware set on this one."""
        response = await self._make()
        for name, value in self.items():
            response.setdefault(name, value)
        vars(response)["reader"] = vars(self).get("reader")
        return response
