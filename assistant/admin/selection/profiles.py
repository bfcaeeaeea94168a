"""The pages on which admins read and edit profiles, and start or stop their writing."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern
from django.utils.decorators import method_decorator
from django.utils.text import Truncator
from django.views.decorators.http import require_POST

from assistant.profiles import writer
from assistant.profiles.status import status_of
from assistant.profiles.tasks import write_soon
from selection.models import Profile, ProfileLanguages
from selection.profiles import (
    MAX_NEEDS,
    MAX_REQUEST_CHARACTERS,
    MAX_REQUESTS,
    ProfileData,
    save_profiles,
)
from tools.admin.base import BaseAdmin, require
from tools.models import Source, Tool
from tools.sources.openapi.forms import LinesField

MAX_LANGUAGES = 6


class ShortLinesField(LinesField):
    """A textarea with a limited number of short entries, one on each line."""

    def __init__(
        self, *, most: int, characters: int, rows: int, required: bool = True, **options: Any
    ) -> None:
        super().__init__(widget=forms.Textarea(attrs={"rows": rows, "cols": 70}), **options)
        self.most, self.characters, self.required = most, characters, required

    def validate(self, lines: list[str]) -> None:
        super().validate(lines)
        if self.required and not lines:
            raise ValidationError(self.error_messages["required"], code="required")
        if len(lines) > self.most or any(len(line) > self.characters for line in lines):
            raise ValidationError(f"Give up to {self.most} lines of {self.characters} characters.")


class ProfileForm(forms.ModelForm[Profile]):
    requests = ShortLinesField(
        most=MAX_REQUESTS,
        characters=MAX_REQUEST_CHARACTERS,
        rows=10,
        help_text="What people say when they need this tool, one a line.",
    )
    needs = ShortLinesField(
        most=MAX_NEEDS,
        characters=64,
        rows=3,
        required=False,
        help_text="The names of the tools that are usually called first, one a line.",
    )

    def clean_needs(self) -> list[str]:
        needs: list[str] = self.cleaned_data["needs"]
        known = Tool.objects.filter(name__in=needs).values_list("name", flat=True)
        if unknown := sorted(set(needs) - set(known)):
            raise ValidationError(f"No tool is named {', '.join(unknown)}.")
        return needs


class LanguagesForm(forms.Form):
    languages = ShortLinesField(most=MAX_LANGUAGES, characters=40, rows=2, required=False)


@admin.register(Profile)
class ProfileAdmin(BaseAdmin[Profile]):
    """The admin pages of tools' profiles, which follow the permissions on tools."""

    form = ProfileForm
    fields = ["tool", "use", "requests", "needs", "written_by"]
    readonly_fields = ["tool", "written_by"]
    list_display = ["tool", "use", "some_requests", "written_by"]
    list_filter = ["tool__source", "use", "edited"]
    list_select_related = ["tool"]
    search_fields = ["tool__name"]
    ordering = ["tool__name"]
    actions = None
    change_list_template = "admin/selection/profiles.html"

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("writing/", self.writing),
            self.route("writing/<int:source>/", self.control),
            *super().get_urls(),
        ]

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.has_perm("tools.view_tool") or self.has_change_permission(request)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.has_perm("tools.change_tool")

    has_module_permission = has_view_permission
    has_delete_permission = has_change_permission

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def get_object(self, request: HttpRequest, object_id: str, *args: Any) -> Profile | None:
        """Return the tool's profile, or a blank unsaved one if it has none yet."""
        tool = Tool.objects.filter(pk=object_id).first() if object_id.isdecimal() else None
        if tool is None:
            return None
        return Profile.objects.filter(tool=tool).first() or Profile(tool=tool, use=2)

    def save_model(self, request: HttpRequest, profile: Profile, form: Any, change: bool) -> None:
        if form.has_changed():
            edit = ProfileData(tool=profile.tool.name, edited=True, **form.cleaned_data)
            save_profiles([edit])

    @admin.display(description="requests")
    def some_requests(self, profile: Profile) -> str:
        return Truncator(" · ".join(profile.requests)).chars(160)

    def written_by(self, profile: Profile) -> str:
        if profile.edited:
            return "An admin, so no model replaces it"
        return "A model" if profile.requests else "Nobody yet"

    def writing(self, request: HttpRequest) -> HttpResponse:
        """The page that shows each source's progress on profiles, and sets their languages."""
        require(self.has_view_permission(request))
        initial = {"languages": ProfileLanguages.current()}
        form = LanguagesForm(request.POST or None, initial=initial)
        if form.is_valid():
            require(self.has_change_permission(request))
            names = form.cleaned_data["languages"]
            ProfileLanguages.objects.update_or_create(defaults={"names": names})
            messages.success(request, "Saved. Existing profiles gain them once written again.")
            return redirect("admin:selection_profile_writing")
        statuses = [status_of(source) for source in Source.objects.order_by("name")]
        context = {"title": "Writing profiles", "form": form, "statuses": statuses}
        return self.page(request, "selection/profile_writing", **context)

    @method_decorator(require_POST)
    def control(self, request: HttpRequest, source: int) -> HttpResponse:
        """Start or stop automatic profile writing for one source, as the posted form asks."""
        require(self.has_change_permission(request))
        chosen = get_object_or_404(Source, pk=source)
        if "stop" in request.POST:
            writer.stop(chosen)
        else:
            writer.start(chosen, again="again" in request.POST)
            write_soon()
        return redirect("admin:selection_profile_writing")
