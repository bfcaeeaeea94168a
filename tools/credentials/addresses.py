"""Keys that travel in an address's query. They are stored encrypted, and added when it is used.

Among a credential's extras, the key of `?api_key=…` has the name `?api_key`.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from urllib.parse import parse_qsl, urlsplit

from tools.credentials.recognition import split_keys
from tools.credentials.shared import origin, set_secrets, usable_secrets
from tools.credentials.vault import UnusableSecret, seal, unseal
from tools.models import Credential, Source

Kind = Credential.Kind


def take_keys(source: Source) -> dict[str, str]:
    """Remove the keys from the queries of a source's URLs, before it is saved.

    The document URL's keys are encrypted on the source. The others are returned, for `store_keys`.
    """
    source.document_url, keys = split_keys(source.document_url)
    stored = document_keys(source, source.document_url)
    if keys and keys != stored:
        source.sealed_document_keys = seal(keys, audience=origin(source.document_url))
    elif not source.document_url:
        source.sealed_document_keys = ""
    declared = source.suggested_credential
    names = [declared["name"]] if declared.get("kind") == Kind.QUERY else []
    source.url, keys = split_keys(source.url, declared=names)
    return keys


def store_keys(source: Source, keys: Mapping[str, str]) -> None:
    """Add keys to a saved source's credential, in place of any under the same names."""
    if not keys:
        return
    credential = Credential.objects.filter(source=source).first() or Credential()
    credential.source = source
    stored, extras = usable_secrets(credential), dict(keys)
    is_its_secret = credential.kind == Kind.QUERY and credential.carrier in keys
    secret = extras.pop(credential.carrier) if is_its_secret else stored.secret
    if (wanted := replace(stored, secret=secret, extras={**stored.extras, **extras})) != stored:
        set_secrets(credential, wanted)
        credential.save()


def stored_keys(source: Source) -> dict[str, str]:
    """The keys that the source's shared credential adds to each request's query."""
    if (credential := getattr(source, "credential", None)) is None:
        return {}
    secrets = usable_secrets(credential)
    own = {credential.carrier: secrets.secret} if credential.kind == Kind.QUERY else {}
    return {name: key for name, key in secrets.extras.items() if name.startswith("?")} | own


def document_keys(source: Source, url: str) -> dict[str, str]:
    """Decrypt the query keys of the source's document URL, if `url` is on the same host."""
    with suppress(UnusableSecret):
        if source.sealed_document_keys:
            return dict(unseal(source.sealed_document_keys, audience=origin(url)))
    return {}


def supplied_parameters(source: Source) -> set[tuple[str, str]]:
    """The location and name of each parameter that the source adds to every request."""
    query = [name for name, _ in parse_qsl(urlsplit(source.url).query, keep_blank_values=True)]
    names = [*source.config.get("headers", {}), *(f"?{name}" for name in query)]
    if credential := getattr(source, "credential", None):
        names += usable_secrets(credential).extras
        names += [credential.carrier] if credential.kind != Kind.NONE else []
    return {("query", n[1:]) if n.startswith("?") else ("header", n) for n in names}
