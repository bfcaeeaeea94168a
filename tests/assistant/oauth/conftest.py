import pytest


@pytest.fixture
def editor(db):
    """A registered client, and Ada's browser."""
    from assistant.accounts.users import add_user
    from tests.assistant.oauth.editor import Editor

    return Editor(add_user(name="ada"))
