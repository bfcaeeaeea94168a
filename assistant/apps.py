import sys
from importlib import import_module
from typing import Any

from django.apps import AppConfig
from django.conf import settings
from django.db.models.signals import pre_delete


class AssistantConfig(AppConfig):
    name = "assistant"

    def ready(self) -> None:
        from assistant.operations.traces import SkipRedisMetrics
        from tools.signals import tools_changed

        sys.meta_path.insert(0, SkipRedisMetrics())
        import_module("assistant.site.celery")  # So that every `shared_task` finds the broker.
        import_module("assistant.operations.checks")
        tools_changed.connect(_write_profiles_soon)
        pre_delete.connect(_forget_user, sender=settings.AUTH_USER_MODEL)


def _forget_user(instance: Any, **_: object) -> None:
    """Erase the turns and calls of a user who is being deleted.

    As a signal's receiver, it covers every way of deleting one.
    """
    from assistant.deletion import forget_user

    forget_user(instance)


def _write_profiles_soon(**_: object) -> None:
    if settings.TOOLCRIB_PROFILE_MODEL != "off":
        from assistant.profiles.tasks import write_soon  # Only an edit pays for this import.

        write_soon()
