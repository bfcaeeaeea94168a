"""Loading a heavy module on first use without holding up the event loop."""

import asyncio
from importlib import import_module

_loaded: set[str] = set()


async def preload(name: str) -> None:
    """After this, an `import` of the module returns at once."""
    if name not in _loaded:
        await asyncio.to_thread(import_module, name)
        _loaded.add(name)
