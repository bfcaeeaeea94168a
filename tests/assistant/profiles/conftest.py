import pytest


@pytest.fixture(autouse=True)
def writing_model(model, settings, transactional_db):
    """A scripted model that writes a profile for each tool that it is asked about."""
    from tests.assistant.profiles.helpers import answer  # Django is not set up before this.

    settings.TOOLCRIB_PROFILE_MODEL = ""
    model.respond = answer
