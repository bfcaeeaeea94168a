"""Suggesting a source's credential from an OpenAPI document's security schemes."""

from collections import Counter
from collections.abc import Iterable
from typing import Any
from urllib.parse import urljoin

from tools.models import Credential
from tools.sources.openapi.operations import Operation
from tools.sources.openapi.schemas import Translator

Kind = Credential.Kind


def schemes_of(translator: Translator) -> dict[str, dict[str, Any]]:
    document = translator.document
    components = translator.resolve(document.get("components") or {})
    schemes = components.get("securitySchemes") or document.get("securityDefinitions") or {}
    return {name: translator.resolve(s) for name, s in translator.resolve(schemes).items()}


def key_parameters(schemes: dict[str, dict[str, Any]]) -> set[tuple[str, str]]:
    """Return the location and name of each API key in the security schemes."""
    return {(s["in"], s["name"]) for s in schemes.values() if s.get("type") == "apiKey"}


def suggested_credential(
    schemes: dict[str, dict[str, Any]], operations: Iterable[Operation], *, default: Any, url: str
) -> dict[str, str]:
    """Return initial values for the credential form, from the most used security scheme."""
    uses = Counter(
        name
        for operation in operations
        for requirement in operation.fields.get("security", default) or []
        for name in requirement
    )
    # A token that an admin can paste beats a password, or one that only a browser can get.
    order = [Kind.BEARER, Kind.HEADER, Kind.QUERY, Kind.CLIENT, Kind.BASIC]
    options = [
        (-uses[name], order.index(Kind(values["kind"])), position, values)
        for position, (name, scheme) in enumerate(schemes.items())
        if (values := _form_values(scheme, url))
    ]
    return min(options)[-1] if options else {}


def advice_on(credential: dict[str, str], schemes: dict[str, dict[str, Any]]) -> list[str]:
    """Return the document's description of the suggested API key, as notes for the admin."""
    place = (credential.get("kind"), credential.get("name"))
    return [
        f"About the credential, the document says: {str(scheme['description']).strip():.300}"
        for scheme in schemes.values()
        if scheme.get("description")
        and "in" in scheme
        and (scheme["in"], scheme.get("name")) == place
    ]


def _form_values(scheme: dict[str, Any], url: str) -> dict[str, str] | None:
    kind, flows = scheme.get("type"), scheme.get("flows") or {}
    if kind == "apiKey" and scheme["in"] in (Kind.HEADER, Kind.QUERY):
        return {"kind": scheme["in"], "name": str(scheme["name"])}
    if kind == "basic" or (kind == "http" and scheme["scheme"].lower() == "basic"):
        return {"kind": Kind.BASIC.value}
    if kind == "http" and scheme["scheme"].lower() == "bearer":
        return {"kind": Kind.BEARER.value}
    if flow := flows.get("clientCredentials") or (scheme.get("flow") == "application" and scheme):
        return {"kind": Kind.CLIENT.value, "oauth_url": urljoin(url, flow["tokenUrl"])}
    return None
