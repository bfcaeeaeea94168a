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
    """Loads a prompt's images and PDFs from storage, keeping them for the turn's next round."""

    def __init__(self) -> None:
        self._data: dict[str, bytes] = {}

    async def load(self, prompt: Prompt) -> Prompt:
        """Copy the prompt, with its images' and PDFs' bytes read from storage.

        Fit the prompt first, so that nothing is read that would be dropped.
        """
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
