"""Models are imported late, as pytest may read this file before Django is set up."""

import pytest

ORDER = {
    "type": "object",
    "properties": {
        "customer": {"type": "string"},
        "count": {"type": "integer", "minimum": 1},
        "rush": {"type": "boolean"},
        "tags": {"type": "array"},
    },
    "required": ["customer"],
}


@pytest.fixture
def root(db):
    from assistant.accounts.users import add_user
    from tests.assistant.admin.helpers import browser_of

    return browser_of(add_user(name="root", groups=["sales"], admin=True))


@pytest.fixture
def shop(db, backend):
    """A read and a write, granted to sales."""
    from tests.support.desk import listed
    from tests.tools.sources.helpers import imported
    from tools.models import Tool

    tools = [
        listed("find_order", "Finds an order.\n\nOr several.\n", ORDER, readOnlyHint=True),
        listed("place_order", "Places an order.", ORDER),
    ]
    imported({"tools": tools}, "shop", base_url=backend.url, groups=["sales"], trust_hints=True)
    return list(Tool.objects.all())
