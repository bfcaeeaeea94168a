"""Reads who a person is, and which of the mapped groups they are in, from the provider's claims."""

import hashlib
from typing import Any
from urllib.parse import urljoin

from django.conf import settings
from pydantic import BaseModel

from tools.credentials import provider

Claims = dict[str, Any]

GRAPH_CHECK = "/v1.0/me/checkMemberGroups"
GRAPH_GROUPS_PER_REQUEST = 20


class _GraphAnswer(BaseModel):
    value: list[str]


def account_id(subject: object) -> str:
    """Hash the single sign-on issuer and a subject into the id that an account is stored under.

    Two issuers may use the same subject.
    """
    return hashlib.sha256(f"{settings.TOOLCRIB_OIDC_ISSUER} {subject}".encode()).hexdigest()


def group_mapping() -> list[tuple[str, str]]:
    """Parse TOOLCRIB_OIDC_GROUPS into pairs of (identity provider's group, Toolcrib's group)."""
    pairs = (entry.rpartition("=") for entry in settings.TOOLCRIB_OIDC_GROUPS)
    return [((theirs or ours).strip(), ours.strip()) for theirs, _, ours in pairs]


def mapped_names() -> set[str]:
    """The names of the Toolcrib groups whose members are set by single sign-on."""
    return {ours for _, ours in group_mapping()} if settings.TOOLCRIB_OIDC_ISSUER else set()


def mentions_groups(claims: Claims) -> bool:
    """Whether the claims list the person's groups, or say that there are too many to list."""
    name = settings.TOOLCRIB_OIDC_GROUPS_CLAIM
    return _claim(claims, name) is not None or name in claims.get("_claim_names", {})


def claimed_groups(claims: Claims, *, access_token: str) -> list[str]:
    """Return our names for the mapped groups that the claims put a person in.

    Raises ProviderError if they had to be looked up, and that failed.
    """
    value = _claim(claims, settings.TOOLCRIB_OIDC_GROUPS_CLAIM)
    if value is None and mentions_groups(claims):
        value = _ask_microsoft_graph(access_token)
    named = value if isinstance(value, list) else [value]
    return sorted({ours for theirs, ours in group_mapping() if theirs in named})


def _claim(claims: Claims, name: str) -> Any:
    """Look up a claim by its name, which may hold dots, or by a path like realm_access.roles."""
    if name in claims:
        return claims[name]
    for key, inner in claims.items():
        if isinstance(inner, dict) and name.startswith(f"{key}."):
            return _claim(inner, name.removeprefix(f"{key}."))
    return None


def _ask_microsoft_graph(access_token: str) -> list[str]:
    """Ask Microsoft Graph which mapped groups a person is in, when too many to fit a token.

    Graph is also Entra's userinfo endpoint, so the access token goes nowhere new.
    """
    address = urljoin(provider.metadata().userinfo_endpoint, GRAPH_CHECK)
    headers = {"Authorization": f"Bearer {access_token}"}
    ids, found = sorted({theirs for theirs, _ in group_mapping()}), []
    for start in range(0, len(ids), GRAPH_GROUPS_PER_REQUEST):
        asked = {"groupIds": ids[start : start + GRAPH_GROUPS_PER_REQUEST]}
        found += provider.fetch(_GraphAnswer, "POST", address, json=asked, headers=headers).value
    return found
