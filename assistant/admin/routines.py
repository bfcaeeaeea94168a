"""Everyone's routines, who may have any, and the destinations of notices."""

from contextlib import suppress
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from assistant.admin.base import SingleRowAdmin
from assistant.models import Destination, Routine, RoutinePolicy
from assistant.notices import services
from assistant.routines import editing, schedules
from tools.admin.base import BaseAdmin, badge
from tools.encryption import validate_keys
from tools.errors import NotFound

_COLUMNS = ("name", "user", "when", "next_run", "status")


@admin.register(Routine)
class RoutineAdmin(BaseAdmin[Routine]):
    """The admin pages that list and pause everyone's routines. Their messages are not shown."""

    list_display = _COLUMNS
    list_filter = ["enabled", "on_webhook", "paused_by_admin"]
    list_select_related = ["user"]
    search_fields = ["name", "user__username"]
    fields = readonly_fields = (*_COLUMNS, "paused_because", "failures", "allowed", "created")
    actions = ["pause", "lift_pause"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, routine: Any = None) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, routine: Any = None) -> bool:
        return routine is None and super().has_change_permission(request)  # Only by the actions.

    def lookup_allowed(self, lookup: str, value: str, request: Any = None) -> bool:
        return lookup.partition("__")[0] in self.list_filter

    def when(self, routine: Routine) -> str:
        ways = [schedules.in_words(routine.schedule), "By webhook" if routine.on_webhook else ""]
        return ". ".join(filter(None, ways)) or "By hand"

    def status(self, routine: Routine) -> str:
        if routine.paused_by_admin:
            return badge("Paused by an admin", "bad")
        return badge("On", "good") if routine.enabled else badge("Paused")

    @admin.display(description="Runs without asking")
    def allowed(self, routine: Routine) -> str:
        names = routine.workspace.allowances.values_list("tools__name", flat=True)
        return ", ".join(sorted(set(filter(None, names)))) or "Only what an admin has allowed"

    @admin.action(description="Pause, and stop any run", permissions=["change"])
    def pause(self, request: HttpRequest, routines: QuerySet[Routine]) -> None:
        for routine in routines:
            with suppress(NotFound):
                editing.pause_for_admin(routine)
                self.log_change(request, routine, "Paused.")
        self.message_user(request, "Paused. Their owners can't resume them until you lift that.")

    @admin.action(description="Let their owners resume them", permissions=["change"])
    def lift_pause(self, request: HttpRequest, routines: QuerySet[Routine]) -> None:
        for routine in routines.filter(paused_by_admin=True):
            Routine.objects.filter(pk=routine.pk).update(paused_by_admin=False)
            self.log_change(request, routine, "Lifted the pause.")
        self.message_user(request, "Their owners can now resume them.")


@admin.register(RoutinePolicy)
class RoutinePolicyAdmin(SingleRowAdmin):
    autocomplete_fields = ["groups"]

    def has_delete_permission(self, request: HttpRequest, policy: Any = None) -> bool:
        return False


class DestinationForm(forms.ModelForm[Destination]):
    new_address = forms.CharField(
        label="Address",
        required=False,
        max_length=2000,
        validators=[services.check_address],
        widget=forms.PasswordInput(attrs={"autocomplete": "new-password", "class": "vTextField"}),
        help_text="A Slack or Teams webhook's address, mmosts://HOST/TOKEN for Mattermost, or "
        "mailtos://USER:PASSWORD@HOST?to=ADDRESS. It is never shown again. Empty keeps it.",
    )

    def clean_new_address(self) -> str:
        validate_keys()
        if address := self.cleaned_data["new_address"]:
            self.instance.address, self.instance.failing_since = address, None
        elif not self.instance.address:
            raise forms.ValidationError("Give an address.")
        return str(address)


@admin.register(Destination)
class DestinationAdmin(BaseAdmin[Destination]):
    form = DestinationForm
    list_display = ["name", "everyone", "failing_since"]
    autocomplete_fields = ["groups", "users"]
    actions = ["send_test"]

    def get_fields(self, request: HttpRequest, destination: Destination | None = None) -> Any:
        may_edit = destination is None or self.has_change_permission(request, destination)
        return ["name", *(["new_address"] if may_edit else []), "everyone", "groups", "users"]

    @admin.action(description="Send a test notice", permissions=["change"])
    def send_test(self, request: HttpRequest, destinations: QuerySet[Destination]) -> None:
        for one in destinations:
            if services.post(one.address, title="A test notice", link=settings.TOOLCRIB_URL):
                self.message_user(request, f"{one} took the notice.")
            else:
                self.message_user(request, f"{one} refused it, or can't be reached.", "error")
