"""The forms that add a source, and preview what they would import."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from django import forms
from django.conf import settings
from django.contrib.auth.models import Group
from django.db import transaction
from django.http import HttpRequest

from tools.admin.base import actor
from tools.admin.credentials import CredentialForm, credential_form_for
from tools.admin.fields import JSONTextField, ProseField
from tools.credentials.addresses import supplied_parameters
from tools.credentials.recognition import split_keys
from tools.errors import SourceError
from tools.importing.endpoints import METHODS, add_endpoint
from tools.importing.preview import Options, Plan, preview
from tools.importing.screening import ask, screen
from tools.models import Credential, Source, Tool, User
from tools.models.source import validate_url
from tools.sources import Listing, installed_kinds, kind_of, settings_form_of, traits_of
from tools.sources.forms import SettingsForm
from tools.sources.http.documents import Document, fetch_document, read_document
from tools.sources.openapi.forms import OpenAPIFields, chosen_config


def url_field(**options: Any) -> forms.CharField:
    return forms.CharField(max_length=2000, validators=[validate_url], **options)


class AddForm(forms.Form):
    title: str
    about: str

    groups = forms.ModelMultipleChoiceField(
        Group.objects.order_by("name"),
        required=False,
        widget=forms.CheckboxSelectMultiple,
        label="Grant to",
        help_text="Nobody can use a tool until it is granted. You can also do that later.",
    )

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request.POST or None, request.FILES or None, initial=request.GET.dict())
        self.user = actor(request)
        self.credential = self._credential_form()
        self.order_fields([name for name in self.fields if name not in ListingForm.base_fields])

    def attach_credential(self, source: Source) -> Callable[[Source], None]:
        """Validate the entered credential for the source, and return a function that saves it."""
        form = self.credential = self._credential_form(source)
        if not form.has_changed():
            return lambda saved: None
        if Credential.objects.filter(source__name=source.name).exists():
            raise SourceError(f"The source {source} has a credential. Change it on its own page.")
        form.instance.source = source
        if not form.is_valid():
            raise SourceError("Correct the credential below.")
        return lambda saved: form.instance.save()

    def _credential_form(self, source: Source | None = None) -> CredentialForm:
        """Build the credential form, prefilled from the document's security scheme."""
        data = dict(self.data.items())
        is_open = source and not (source.pk or split_keys(source.url)[1])
        suggested = source.suggested_credential if source and is_open else {}
        if data.get("credential-kind", "") in ("", Credential.Kind.NONE):
            # Headers that were typed instead may be the credential, so they need no other.
            if data.get("credential-extras") and not data.get("credential-secret"):
                suggested = {}
            data |= {f"credential-{name}": value for name, value in suggested.items()}
        return credential_form_for(self.user)(data or None, prefix="credential", initial=suggested)


class ListingForm(AddForm):
    """Base form for adding a source that lists its tools, with a preview."""

    trust_hints = forms.BooleanField(
        required=False,
        label="Trust the source about which tools only read",
        help_text="Tools with readOnlyHint, and GET operations, then run without approval.",
    )
    warm = forms.BooleanField(
        required=False,
        label="Warm those reads",
        help_text="They may start while the model is still writing. Wrong guesses cost quota.",
    )

    def clean(self) -> None:
        if self.cleaned_data["warm"] and not self.cleaned_data["trust_hints"]:
            self.add_error("warm", "Only reads are warmed, so this needs the source to be trusted.")

    def group_names(self) -> list[str]:
        return [group.name for group in self.cleaned_data["groups"]]

    def plans(self) -> list[Plan]:
        raise NotImplementedError


class KindForm(ListingForm):
    """The form for adding a source that lists its own tools, such as an MCP server."""

    def __init__(self, request: HttpRequest, *, kind: str, settings: type[SettingsForm]) -> None:
        super().__init__(request)
        self.settings = settings(request.POST or None, instance=Source(kind=kind))

    def is_valid(self) -> bool:
        return all([super().is_valid(), self.settings.is_valid()])

    def plans(self) -> list[Plan]:
        source, data = self.settings.instance, self.cleaned_data
        source.trust_hints, source.warm = data["trust_hints"], data["warm"]
        save_secrets = self.attach_credential(source)
        listing = screen(self._listing(source), source=source)
        return [Plan(source, listing, self.group_names(), save_secrets=save_secrets)]

    def _listing(self, source: Source) -> Listing:
        try:
            return ask(lambda: kind_of(source).list_tools(source))
        except SourceError as error:
            if self.credential.instance.kind not in Credential.PERSONAL:
                raise
            # Nobody can have connected to a source that doesn't exist yet.
            advice = "Add it, connect your own account under Connections, then sync it."
            return Listing([], {}, (f"{error} {advice}",))


class DocumentForm(OpenAPIFields, ListingForm):
    title = "OpenAPI, tools/list or mcpServers"
    about = "A JSON or YAML document, uploaded or at a URL."

    name = forms.SlugField(
        max_length=64, help_text="A short name for the source. An existing one is updated."
    )
    file = forms.FileField(required=False, allow_empty_file=True)
    document_url = url_field(
        required=False, label="Or its URL", help_text="Read again at every sync."
    )
    base_url = url_field(
        required=False,
        label="Base URL",
        help_text="Where calls are sent. Needed for a tools/list file, and if the document's URL "
        "asks for the credential. Otherwise the document says.",
    )

    field_order = ["name", "file", "document_url", "base_url"]

    def clean(self) -> None:
        super().clean()
        data = self.cleaned_data
        if not self.errors and (data["file"] is None) == (not data["document_url"]):
            self.add_error("file", "Give either a file or a URL.")

    def plans(self) -> list[Plan]:
        data = self.cleaned_data
        options = Options(
            **{key: data[key] for key in ("name", "base_url", "trust_hints", "warm")},
            groups=self.group_names(),
            allow_commands=self.user.is_superuser,
            config=chosen_config(data),
        )
        document = self._document()
        plans = preview(document, options)
        for stored in Source.objects.filter(name__in=[plan.source.name for plan in plans]):
            if settings_form_of(stored).superusers_only and not self.user.is_superuser:
                raise SourceError(f"{stored} is a command. Only a superuser may replace it.")
        first = plans[0]
        if traits_of(first.source).from_document:
            known = supplied_parameters(first.source)
            save_secrets = self.attach_credential(first.source)
            # What the typed credential puts in the query must not be an argument too.
            if typed := {p for p in supplied_parameters(first.source) - known if p[0] == "query"}:
                [again] = preview(document, options._replace(supplied=frozenset(typed)))
                first = replace(first, listing=again.listing)
            return [replace(first, save_secrets=save_secrets)]
        if self.credential.has_changed():
            raise SourceError("An mcpServers file brings its own credentials. Leave these empty.")
        return plans

    def _document(self) -> Document:
        data = self.cleaned_data
        if (file := data["file"]) is not None:
            content = file.read(settings.TOOLCRIB_MAX_DOCUMENT_BYTES + 1)
            return read_document(content, origin=file.name)
        source = Source.objects.filter(name=data["name"]).first()
        if source is None and data["base_url"]:
            source = Source(name=data["name"], kind="openapi", url=data["base_url"])
            try:
                self.attach_credential(source)
            except SourceError:  # It may be only what the preview suggested, which `plans` allows.
                source = None
        return fetch_document(data["document_url"], source=source)


class EndpointForm(AddForm):
    title = "One HTTP endpoint"
    about = "Any URL that takes its arguments as a query or as JSON."

    name = forms.CharField(max_length=64, help_text="What the model calls it, such as get_order.")
    description = ProseField(rows=3, help_text="What it does and when to use it.")
    method = forms.ChoiceField(choices=[(method, method) for method in METHODS])
    url = url_field(
        label="URL",
        help_text="In https://shop.example.com/orders/{id}, {id} is filled from that argument. "
        "The other arguments go in the query, or in a JSON body for POST, PUT and PATCH.",
    )
    input_schema = JSONTextField(
        rows=13,
        label="Arguments, as a JSON Schema",
        initial={
            "type": "object",
            "properties": {"id": {"type": "string", "description": "The order's number."}},
            "required": ["id"],
        },
    )
    read_only = forms.BooleanField(required=False, help_text="Runs without approval.")

    @transaction.atomic
    def save(self) -> Tool:
        return add_endpoint(
            **self.cleaned_data,
            by=self.user,
            save_secrets=lambda source: self.attach_credential(source)(source),
        )


class Way(NamedTuple):
    """One option on the "Add a source" page, with the form that it leads to."""

    title: str
    about: str
    form: Callable[[HttpRequest], AddForm]


def ways_to_add(user: User) -> dict[str, Way]:
    """The ways of adding a source that this user may use, by URL slug."""
    ways = {
        form.slug or kind: Way(
            form.title or traits.label, form.about, partial(KindForm, kind=kind, settings=form)
        )
        for kind, traits in installed_kinds().items()
        if not (traits.from_document or traits.installed)
        for form in traits.forms
        if user.is_superuser or not form.superusers_only
    }
    return ways | {
        "document": Way(DocumentForm.title, DocumentForm.about, DocumentForm),
        "endpoint": Way(EndpointForm.title, EndpointForm.about, EndpointForm),
    }
