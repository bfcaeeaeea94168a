import pytest


@pytest.fixture(autouse=True)
def _folder_and_database(db, tmp_path, monkeypatch):
    """Files are written to the working directory. Embedding is tested elsewhere, and is slow."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("assistant.management.commands.apply.embed_pending", lambda: 0)
