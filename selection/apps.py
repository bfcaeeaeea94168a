from django.apps import AppConfig


class SelectionConfig(AppConfig):
    name = "selection"

    def ready(self) -> None:
        from tools.signals import tools_changed

        tools_changed.connect(_embed_soon)


def _embed_soon(**_: object) -> None:
    """Queue the task that embeds changed tools."""
    from selection.tasks import embed_soon  # Only an edit pays for importing Celery's client.

    embed_soon()
