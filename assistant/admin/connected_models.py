"""The pages on which admins connect and test models."""

from functools import partial
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin
from django.core.exceptions import ValidationError
from django.db import connection
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect
from django.utils.decorators import method_decorator
from django.views.decorators.http import require_POST

from assistant.models import ConnectedModel
from assistant.models.connected_model import save_model
from assistant.providers.available import all_models, resolve
from assistant.providers.environment import environment_model, environment_models
from assistant.providers.presets import PRESETS
from assistant.providers.probe import Finding, list_models, try_model
from assistant.providers.reply import ProviderError
from tools.admin.base import BaseAdmin, badge, require
from tools.admin.fields import JSONTextField
from tools.credentials import origin
from tools.models import Source

PRICES = ["input_price", "cached_price", "output_price"]
NEEDED_TO_LIST = {"wire", "base_url", "key", "headers"}


class ConnectedModelForm(forms.ModelForm[ConnectedModel]):
    """The form of a connected model. It takes a key, and never shows the stored one."""

    key = forms.CharField(
        required=False,
        # What was just typed comes back after an error, so that it isn't saved as empty.
        widget=forms.PasswordInput({"autocomplete": "new-password"}, render_value=True),
        help_text="Stored encrypted, and sent only to this address.",
    )
    remove_key = forms.BooleanField(label="Remove the stored key", required=False)

    class Meta:
        widgets = {"base_url": forms.TextInput({"size": 60, "spellcheck": "false"})}
        field_classes = dict.fromkeys(("headers", "options"), partial(JSONTextField, rows=3))

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if "name" not in self.fields:  # The viewer may not change it.
            return
        self.fields["name"].required = False
        self.fields["name"].help_text = "What people pick. Empty means the model's own name."
        if self.instance.sealed:
            self.fields["key"].widget.attrs["placeholder"] = "Stored. Type to replace it."
        else:
            self.fields["remove_key"].widget = forms.HiddenInput()

    def clean_headers(self) -> Any:
        return self.cleaned_data["headers"] or {}

    def clean_options(self) -> Any:
        return self.cleaned_data["options"] or {}

    def clean(self) -> dict[str, Any]:
        super().clean()
        data = self.cleaned_data
        if "name" in data and "model" in data:
            data["name"] = data["name"] or data["model"]
        elif not data.get("name"):
            data.pop("name", None)
        if data.get("everyone") and data.get("groups"):
            self.add_error("everyone", "Untick this to keep the model to the chosen groups.")
        if "base_url" in data and (data.get("key") or data.get("remove_key")):
            self.instance.base_url = data["base_url"]
            try:
                self.instance.set_key(data.get("key", ""))
            except ValidationError as error:
                self.add_error("key", error)
        return data


@admin.register(ConnectedModel)
class ConnectedModelAdmin(BaseAdmin[ConnectedModel]):
    form = ConnectedModelForm
    list_display = ["name", "state", "model", "address", "people"]
    search_fields = ["name", "model"]
    autocomplete_fields = ["groups"]
    fieldsets = [
        (None, {"fields": ["base_url", "wire", "key", "remove_key", "model", "name"]}),
        ("Who may use it", {"fields": ["enabled", "is_default", "everyone", "groups"]}),
        (
            "Limits, prices and options",
            {
                "classes": ["collapse"],
                "fields": [
                    "context_tokens",
                    "takes_images",
                    "added_tools",
                    *PRICES,
                    "headers",
                    "options",
                ],
            },
        ),
    ]

    def get_urls(self) -> list[Any]:
        return [self.route("try/", self.probe), *super().get_urls()]

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).prefetch_related("groups")

    def get_fieldsets(self, request: HttpRequest, obj: ConnectedModel | None = None) -> Any:
        if obj is None or self.has_change_permission(request, obj):
            return self.fieldsets
        shown = ["address", "wire", "model", "name", "context_tokens", "takes_images", *PRICES]
        return [(None, {"fields": shown}), self.fieldsets[1]]  # Headers and options can hold keys.

    def address(self, row: ConnectedModel) -> str:
        """The model's scheme and host, for display. The path is left out, as it can hold a key."""
        return origin(row.base_url)

    def state(self, row: ConnectedModel) -> str:
        model = resolve(row)
        if not row.enabled:
            return badge("Disabled")
        if model.problem:
            return badge("Needs its key again", "bad")
        if not model.price:
            return badge("No price", "warn")
        return badge("Default" if row.is_default else "Enabled", "good")

    def people(self, row: ConnectedModel) -> str:
        groups = ", ".join(group.name for group in row.groups.all())
        return "Everyone" if row.everyone else groups or "Nobody"

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        response = super().changelist_view(request, extra_context)
        if context := getattr(response, "context_data", None):
            context["environment_models"] = environment_models()
        return response

    def add_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        require(self.has_add_permission(request))
        preset = PRESETS.get(request.GET.get("preset", ""))
        if preset or request.method == "POST":
            return super().add_view(request, extra_context={"preset": preset})
        models = all_models()
        return self.page(
            request,
            "assistant/connectedmodel/presets",
            title="Connect a model",
            presets=PRESETS,
            models=models,
            none_works=all(model.problem for model in models),
        )

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        preset = PRESETS[request.GET["preset"]]
        is_first = all(model.problem for model in all_models())
        return {
            "wire": preset.wire,
            "base_url": preset.base_url,
            "takes_images": preset.takes_images,
            "is_default": is_first,
        }

    def save_model(
        self, request: HttpRequest, obj: ConnectedModel, form: Any, change: bool
    ) -> None:
        save_model(obj)

    def response_add(self, request: HttpRequest, obj: ConnectedModel, *args: Any) -> HttpResponse:
        """After adding a model, redirect to adding tools if the site has only the built-in ones."""
        is_next = "_save" in request.POST and request.user.has_perm("tools.add_source")
        if not is_next or Source.objects.exclude(kind="python").exists():
            return super().response_add(request, obj, *args)
        self.message_user(request, f"You can now chat with {obj}. Next, give it your tools.")
        return redirect("admin:tools_source_add")

    @method_decorator(require_POST)
    def probe(self, request: HttpRequest) -> HttpResponse:
        """Test the model in the posted form, or list its server's models, without saving it."""
        if name := request.GET.get("environment"):
            require(self.has_change_permission(request))
            if name not in settings.TOOLCRIB_MODELS:
                raise Http404
            model = environment_model(name)
        else:
            pk = request.GET.get("row", "")
            row = self.access(request, pk, change=True) if pk.isdecimal() else None
            require(bool(row) or self.has_add_permission(request))
            form = self.get_form(request, row, change=bool(row))(request.POST, instance=row)
            if errors := [
                Finding("failed", f"{form[field].label}: {' '.join(messages)}")
                for field, messages in form.errors.items()
                if field in (NEEDED_TO_LIST if "list" in request.GET else form.fields)
            ]:
                return _answer(errors)
            model = resolve(form.instance)
        connection.close()  # A model can take minutes, and turns need the pool.
        if "list" not in request.GET:
            return _answer(try_model(model))
        try:
            return _answer([], models=[listed._asdict() for listed in list_models(model)])
        except ProviderError as error:
            return _answer([Finding("failed", str(error))])


def _answer(findings: list[Finding], **more: Any) -> JsonResponse:
    return JsonResponse({"findings": [finding._asdict() for finding in findings], **more})
