import pytest


@pytest.fixture
def shelf(transactional_db, settings):
    from tests.selection.shelf import Shelf  # Django is not set up when this file is read.

    settings.TOOLCRIB_SELECTION_TIMEOUT_MS = 60_000  # A busy machine must not change an outcome.
    return Shelf()
