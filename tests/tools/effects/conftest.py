import pytest

from tests.support.shop import PATHS, Shop


@pytest.fixture
def shop(alice, model, backend):
    from tests.tools.sources.helpers import imported  # It needs Django to be set up.

    options = {"base_url": backend.url, "groups": ["desk"], "trust_hints": True}
    imported({"openapi": "3.0.3", "paths": PATHS}, name="shop", **options)
    backend.respond = (shop := Shop(alice, model)).answer
    return shop
