"""The uvicorn server, which lets running turns finish before it stops."""

import gc
import math
import signal
import socket
from types import FrameType

import uvicorn
from django.conf import settings

from assistant.site.asgi import application


class DrainingServer(uvicorn.Server):
    def __init__(self) -> None:
        self.drain_seconds = math.ceil(settings.TOOLCRIB_DRAIN_SECONDS)
        config = uvicorn.Config(
            application,
            lifespan="on",
            ws="none",
            log_config=None,  # Django's LOGGING covers uvicorn too.
            access_log=False,  # Sign-in links are addresses, and stay out of logs.
            server_header=False,
            timeout_keep_alive=75,  # Longer than a proxy's, so that the proxy closes first.
            timeout_graceful_shutdown=self.drain_seconds + 4,  # Stopped turns still say so.
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        gc.freeze()  # Or each full collection would stall every stream to scan the loaded code.
        gc.set_threshold(20_000)  # By default one long answer sets off hundreds of collections.

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if not self.should_exit:
            signal.alarm(self.drain_seconds + 15)  # Ends the process even if a tool's thread hangs.
        super().handle_exit(sig, frame)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        from assistant.turns.runner import runner  # Its models need Django to be set up.

        runner.drain()  # The lifespan hears of the shutdown only once every stream has ended.
        await super().shutdown(sockets)
