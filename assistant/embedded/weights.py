"""Finds or downloads the file of a `local:` model."""

import multiprocessing
import os
import time
from pathlib import Path
from typing import Any

import psycopg
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from tqdm import tqdm  # type: ignore[import-untyped]

from assistant.embedded.errors import SetupError
from assistant.embedded.home import Home
from assistant.embedded.model import NOT_NEEDED, named_models, publish

POLL_SECONDS = 3.0  # Between checks of whether an admin has connected a model.


def fetch(home: Home, name: str) -> Path:
    """Return the path of a model's weights, downloading them from Hugging Face if need be."""
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if name.startswith(("/", ".", "~")) or name.count("/") < 2:
        raise SetupError("It is neither a file nor OWNER/REPOSITORY/FILE.gguf on Hugging Face.")
    if isinstance(cached := try_to_load_from_cache(*_repository_and_file(name)), str):
        return Path(cached)
    return _download(home, name) if named_models() else _download_while_needed(home, name)


def _download_while_needed(home: Home, name: str) -> Path:
    """Download the default model, pausing while an admin has connected one for all users."""
    while True:
        if _everyone_has_a_model(home):
            publish(home, name, NOT_NEEDED)
            print(NOT_NEEDED.message, flush=True)
            while _everyone_has_a_model(home):
                time.sleep(10 * POLL_SECONDS)
        publish(home, name, "The local model is starting. Try again in a moment.")
        # In a process that can be ended, since the hub's client can't cancel a download.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            download = pool.apply_async(_download, (home, name))
            while not _everyone_has_a_model(home):
                download.wait(POLL_SECONDS)
                if download.ready():
                    return download.get()


def _everyone_has_a_model(home: Home) -> bool:
    """Whether an admin has connected a model for all users. Uses SQL, as Django isn't loaded."""
    try:
        with psycopg.connect(os.environ.get("DATABASE_URL") or home.database_url) as database:
            query = "SELECT FROM assistant_connectedmodel WHERE enabled AND everyone"
            return database.execute(query).rowcount > 0
    except psycopg.Error:
        return False


def _repository_and_file(name: str) -> tuple[str, str]:
    owner, repository, file = name.split("/", 2)
    return f"{owner}/{repository}", file


def _download(home: Home, name: str) -> Path:
    class DownloadBar(tqdm):  # type: ignore[misc]
        percent = -1  # On the class, because the hub may draw two bars for one file.

        def display(self, *_: Any, **__: Any) -> None:
            if self.total and (percent := int(100 * self.n / self.total)) > DownloadBar.percent:
                size = f"{percent}% of {self.total / 1e9:.1f} GB"
                publish(home, name, message := f"The local model is still downloading: {size}.")
                if percent // 10 > DownloadBar.percent // 10:
                    print(message, flush=True)
                DownloadBar.percent = percent

    try:
        return Path(hf_hub_download(*_repository_and_file(name), tqdm_class=DownloadBar))
    except Exception as error:  # The hub, its transports and the disk share no base class.
        cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(". ")
        raise SetupError(f"It could not be downloaded ({cause}).") from error
