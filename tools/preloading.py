"""Loading a heavy module on first use without holding up the event loop."""

import asyncio
from importlib import import_module

_loaded: set[str] = set()


async def preload(name: str) -> None:
    """Import a module in a thread, so that a later `import` doesn't block the event loop."""
    if name not in _loaded:
        await asyncio.to_thread(import_module, name)
        _loaded.add(name)
