"""Reading from storage the images and scans that a prompt carries, and no others."""

import asyncio
import logging
from collections.abc import Iterable

from django.core.files.storage import default_storage
from prometheus_client import Counter

from assistant.providers.context import files_in, with_each_file
from assistant.providers.prompt import Prompt, PromptFile

logger = logging.getLogger(__name__)

MISSING = Counter("toolcrib_attachments_missing", "Attachments that were not found in storage.")


class MediaLoader:
    """Keeps what the last prompt carried, so that the rounds of a turn read each file once."""

    def __init__(self) -> None:
        self._data: dict[str, bytes] = {}

    async def load(self, prompt: Prompt) -> Prompt:
        """The prompt with its media's bytes. Call it once the prompt has been fitted."""
        paths = {file.path for file in files_in(prompt.messages) if file.size}
        if not paths or not prompt.model.takes_media:
            return prompt
        self._data = await asyncio.to_thread(self._read, paths)
        return with_each_file(prompt, self._loaded)

    def _read(self, paths: Iterable[str]) -> dict[str, bytes]:
        return {path: self._data.get(path) or _read_stored(path) for path in paths}

    def _loaded(self, file: PromptFile) -> PromptFile:
        data = self._data.get(file.path, b"") if file.size else b""
        return file.without_media()._replace(data=data)


def _read_stored(path: str) -> bytes:
    try:
        with default_storage.open(path) as stored:
            return bytes(stored.read())
    except FileNotFoundError:  # The conversation goes on, and the model is told.
        logger.error("%s is missing from storage. Do all workers share it?", path)
        MISSING.inc()
        return b""
