"""Keys that travel in an address's query."""

from urllib.parse import parse_qsl, urlsplit

from tools.credentials.shared import usable_secrets
from tools.models import Credential, Source


def supplied_parameters(source: Source) -> set[tuple[str, str]]:
    """The place and name of each parameter that the source itself gives every call."""
    query = [name for name, _ in parse_qsl(urlsplit(source.url).query, keep_blank_values=True)]
    names = [*source.config.get("headers", {}), *(f"?{name}" for name in query)]
    if credential := getattr(source, "credential", None):
        names += usable_secrets(credential).extras
        if credential.kind in (Credential.Kind.HEADER, Credential.Kind.USER_TOKEN):
            names.append(credential.name)
    return {("query", n[1:]) if n.startswith("?") else ("header", n) for n in names}
