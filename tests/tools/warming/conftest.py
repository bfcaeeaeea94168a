import pytest


@pytest.fixture
def user(django_user_model):
    return django_user_model.objects.create_user("alice")


@pytest.fixture
def tool(backend, user):
    from tests.tools.warming.helpers import warm_orders  # Django is set up after this file is read.

    return warm_orders(backend.url, user)
