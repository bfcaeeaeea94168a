from django.apps import AppConfig
from django.conf import settings


class AssistantConfig(AppConfig):
    name = "assistant"

    def ready(self) -> None:
        from tools.signals import tools_changed

        tools_changed.connect(_write_profiles_soon)


def _write_profiles_soon(**_: object) -> None:
    if settings.TOOLCRIB_PROFILE_MODEL != "off":
        from assistant.profiles.tasks import write_soon  # Only an edit pays for this import.

        write_soon()
