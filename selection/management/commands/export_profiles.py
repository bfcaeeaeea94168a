from typing import Any

from django.core.management.base import BaseCommand

from selection.models import Profile
from selection.profiles import ProfileData


class Command(BaseCommand):
    help = "Print every tool's profile, in the form that import_profiles reads."

    def handle(self, *args: Any, **options: Any) -> None:
        rows = Profile.objects.order_by("tool__name")
        for name, use, requests, needs, edited in rows.values_list(
            "tool__name", "use", "requests", "needs", "edited"
        ):
            line = ProfileData(tool=name, use=use, requests=requests, needs=needs, edited=edited)
            self.stdout.write(
                line.model_dump_json(exclude_none=True, exclude=None if edited else {"edited"})
            )
