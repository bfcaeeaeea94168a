"""The admin form for a source's credential. It never shows a stored secret."""

import re
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from typing import Any, cast

from django import forms
from django.conf import settings
from django.contrib import admin
from django.core.exceptions import ValidationError
from django.http import HttpRequest
from django.views.decorators.debug import sensitive_variables

from tools.credentials import shared
from tools.credentials.recognition import split_keys
from tools.credentials.vault import UnusableSecret, seal, unseal
from tools.models import Credential, Source, User
from tools.sources import settings_form_of, traits_of

Kind = Credential.Kind
WRITE_ONLY = ("secret", "extras")
# Whoever may point it at a server of their own could collect colleagues' tokens for any service.
SUPERUSERS_ONLY = "Only a superuser may choose which address gets users' single sign-on tokens."


class WriteOnlyTextarea(forms.Textarea):
    def format_value(self, value: Any) -> None:
        return None


class ValueCheckbox(forms.CheckboxInput):
    """A checkbox that gives back its value, not just whether it was ticked."""

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Any:
        return data.get(name)


class CredentialForm(forms.ModelForm[Credential]):
    """The form that edits a source's credential. Outside an inline, set `instance.source`."""

    secret = forms.CharField(
        required=False,
        max_length=16_000,
        widget=forms.PasswordInput({"autocomplete": "new-password", "class": "vTextField"}),
        help_text="The token, header value, password or client secret. Empty keeps what is stored.",
    )
    extras = forms.CharField(
        label="Headers or environment",
        required=False,
        max_length=100_000,
        widget=WriteOnlyTextarea({"rows": 3, "autocomplete": "off", "spellcheck": "false"}),
        help_text="One NAME=value a line: further headers for a URL, ?NAME=value for its query, or "
        "the environment of a command. Those not named here are kept; NAME= removes one.",
    )
    typed = forms.CharField(
        label="Keep the secret and headers that I typed", required=False, widget=forms.HiddenInput
    )

    by_superuser = False
    _is_new_audience = False  # Also when only the source's address has changed.

    class Meta:
        model = Credential
        fields = [
            "kind",
            "name",
            "secret",
            "oauth_url",
            "scopes",
            "instructions",
            "extras",
            "typed",
        ]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["kind"].required = False
        if self.is_bound:
            self._keep_typed()

    def has_changed(self) -> bool:
        return super().has_changed() or self._is_new_audience

    def clean_kind(self) -> str:
        return self.cleaned_data["kind"] or Kind.NONE

    @sensitive_variables()
    def clean_extras(self) -> dict[str, str]:
        lines = filter(str.strip, self.cleaned_data["extras"].split("\n"))
        pairs = [re.split("[=:]", line, maxsplit=1) for line in lines]
        if any(len(pair) != 2 for pair in pairs):
            raise ValidationError("Write each line as NAME=value.")
        return {name.strip(): value.strip() for name, value in pairs}

    @sensitive_variables()
    def clean(self) -> None:
        super().clean()
        if self.errors:
            return
        data = self.cleaned_data
        source = data.get("source") or self.instance.source
        edited = Credential(
            **{name: data[name] for name in ("kind", "name", "oauth_url", "scopes")},
            source=copy(source),
            sealed=self.instance.sealed,
            revision=self.instance.revision,
        )
        kept = shared.usable_secrets(edited)
        # A password must not turn into a bearer token because the kind was changed.
        secret = data["secret"] or ("" if "kind" in self.changed_data else kept.secret)
        extras = {name: value for name, value in {**kept.extras, **data["extras"]}.items() if value}
        secrets = shared.Secrets(secret, extras, edited.token_audience)
        problems = dict(credential_problems(edited, secrets))
        self._is_new_audience = secrets.token_audience != kept.token_audience
        needs_superuser = self._is_new_audience or "scopes" in self.changed_data
        if edited.token_audience and needs_superuser and not self.by_superuser:
            problems["kind"] = SUPERUSERS_ONLY
        given = {*kept.extras, *data["extras"], *split_keys(source.url)[1]}
        if lost := ", ".join(sorted(self._stored_names() - given)):
            problems["extras"] = f"The address has changed. Enter again, or remove: {lost}."
        if problems:
            raise ValidationError(problems)
        if self.has_changed():
            try:
                shared.set_secrets(edited, secrets)
            except UnusableSecret as error:
                raise ValidationError({"kind": str(error)}) from None
            self.instance.sealed, self.instance.revision = edited.sealed, edited.revision

    @sensitive_variables()
    def _keep_typed(self) -> None:
        """Keep typed secrets, encrypted in a hidden field, when the page returns with an error."""
        data = cast(dict[str, Any], copy(self.data))
        carrier = self.add_prefix("typed")
        typed = {key: data[key] for key in map(self.add_prefix, WRITE_ONLY) if data.get(key)}
        with suppress(UnusableSecret):
            if data.get(carrier):
                typed = unseal(data[carrier], audience="form") | typed
            if typed:
                for key, value in (typed | {carrier: seal(typed, audience="form")}).items():
                    data[key] = value
                self.data, self.fields["typed"].widget = data, ValueCheckbox()

    def _stored_names(self) -> set[str]:
        stored = Credential.objects.filter(pk=self.instance.pk).first()
        return set(shared.usable_secrets(stored).extras) if stored else set()


class SuperusersCredentialForm(CredentialForm):
    by_superuser = True


def credential_form_for(user: User) -> type[CredentialForm]:
    return SuperusersCredentialForm if user.is_superuser else CredentialForm


def credential_problems(
    credential: Credential, secrets: shared.Secrets
) -> Iterator[tuple[str, str]]:
    """Yield the name of each field that is invalid for this kind of credential, and why."""
    kind, source, name = credential.kind, credential.source, credential.name
    if not source.url and kind not in (Kind.NONE, Kind.USER_TOKEN):
        yield "kind", "This needs a source with a URL. A command takes environment variables."
    if kind == Kind.USER_OAUTH and not traits_of(source).sign_in:
        yield "kind", "Only an MCP server offers this sign-in."
    if kind == Kind.USER_SSO and not settings.TOOLCRIB_OIDC_ISSUER:
        yield "kind", "This site has no single sign-on. Set TOOLCRIB_OIDC_ISSUER first."
    if kind == Kind.USER_SSO and name in ("", settings.TOOLCRIB_OIDC_CLIENT_ID):
        yield "name", "Give the service's own audience at the provider, which is not this site's."
    if not name and (
        kind in (Kind.HEADER, Kind.QUERY, Kind.BASIC, Kind.CLIENT)
        or (kind == Kind.USER_TOKEN and not source.url)
        or (kind == Kind.USER_OAUTH and secrets.secret)
    ):
        yield "name", "This kind of credential needs a name."
    if not secrets.secret and kind not in (Kind.NONE, *Credential.PERSONAL):
        yield "secret", "Enter the secret. A stored one is not kept for a new address or kind."
    if secrets.secret and kind in (Kind.NONE, Kind.USER_TOKEN, Kind.USER_SSO):
        yield "secret", "This kind of credential has no shared secret. Choose another kind."
    if (kind == Kind.CLIENT or (kind == Kind.USER_OAUTH and name)) and not re.match(
        r"https?://[^/@\s\[]+(/\S*)?\Z|https?://\[[\da-f:]+\]", credential.oauth_url
    ):
        yield "oauth_url", "Enter an http:// or https:// address."
    if not re.fullmatch(r"[ !#-\[\]-~]*", credential.scopes):
        yield "scopes", "Scopes are plain words with spaces between them."
    pairs = [("extras", *pair) for pair in secrets.extras.items()]
    if kind in Credential.NAMED and name:
        pairs.append(("name", credential.carrier, ""))
    if kind in (Kind.BEARER, Kind.HEADER):
        pairs.append(("secret", "Authorization", secrets.secret))
    for field, key, value in pairs:
        try:
            shared.validate_pair(key, value, as_header=bool(source.url))
        except ValidationError as error:
            yield field, error.messages[0]


class CredentialInline(admin.StackedInline[Credential, Source]):
    model = Credential
    verbose_name_plural = "credential"
    readonly_fields = ["stored"]

    def get_formset(self, request: HttpRequest, obj: Source | None = None, **kwargs: Any) -> Any:
        form = credential_form_for(cast(User, request.user))
        return super().get_formset(request, obj, form=form, **kwargs)

    def get_fields(self, request: HttpRequest, obj: Source | None = None) -> Any:
        fields = [*CredentialForm.Meta.fields, "stored"]
        if self.has_change_permission(request, obj):
            return fields
        return [field for field in fields if field not in CredentialForm.declared_fields]

    @admin.display
    def stored(self, credential: Credential) -> str:
        saved = Credential.objects.filter(pk=credential.pk).first()  # Not what was just typed.
        try:
            secrets = shared.read_secrets(saved or Credential())
        except UnusableSecret as error:
            return str(error)
        return ", ".join([*(["a secret"] if secrets.secret else []), *secrets.extras]) or "nothing"

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return _may_edit(request, obj)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return _may_edit(request, obj)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return _may_edit(request, obj)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return True  # To whoever may see the source.


def _may_edit(request: HttpRequest, source: Source | None) -> bool:
    """Whether the request's user may edit the source's credential.

    A command's environment decides what it runs, so it takes a superuser, like the command.
    """
    if source and (not source.url or settings_form_of(source).superusers_only):
        return request.user.is_superuser
    return request.user.has_perm("tools.change_source")
