"""Reads which of the mapped groups a person is in, from what their provider said at sign-in."""

import logging
from typing import Any
from urllib.parse import urljoin

from allauth.socialaccount.adapter import get_adapter
from allauth.socialaccount.models import SocialLogin
from django.conf import settings
from django.http import HttpRequest

logger = logging.getLogger(__name__)

GRAPH_CHECK = "/v1.0/me/checkMemberGroups"
GRAPH_GROUPS_PER_REQUEST = 20


def group_mapping() -> list[tuple[str, str]]:
    """Parse TOOLCRIB_OIDC_GROUPS into pairs of the provider's group name and ours."""
    pairs = (entry.rpartition("=") for entry in settings.TOOLCRIB_OIDC_GROUPS)
    return [((theirs or ours).strip(), ours.strip()) for theirs, _, ours in pairs]


def mapped_names() -> set[str]:
    """The names of our groups whose members the provider decides."""
    return {ours for _, ours in group_mapping()} if settings.TOOLCRIB_OIDC_ISSUER else set()


def claimed_groups(request: HttpRequest, login: SocialLogin) -> set[str]:
    """Return our names for the mapped groups that the sign-in provider says a person is in.

    Raises OSError if they had to be looked up, and that failed.
    """
    said, name = login.account.extra_data, settings.TOOLCRIB_OIDC_GROUPS_CLAIM
    claims = said.get("id_token", {}) | said.get("userinfo", {})
    value = _claim(claims, name)
    if value is None and name in claims.get("_claim_names", {}):
        value = _ask_microsoft_graph(request, login)
    if value is None and group_mapping():
        logger.warning("The provider sent no claim %r, only %s", name, ", ".join(sorted(claims)))
    named = value if isinstance(value, list) else [value]
    return {ours for theirs, ours in group_mapping() if theirs in named}


def _claim(claims: dict[str, Any], name: str) -> Any:
    """Look up a claim by its name, which may hold dots, or by a path like realm_access.roles."""
    if name in claims:
        return claims[name]
    for key, inner in claims.items():
        if isinstance(inner, dict) and name.startswith(f"{key}."):
            return _claim(inner, name.removeprefix(f"{key}."))
    return None


def _ask_microsoft_graph(request: HttpRequest, login: SocialLogin) -> list[str]:
    """Ask Microsoft Graph which mapped groups a person is in, when too many to fit a token.

    Graph is also Entra's userinfo endpoint, so the access token goes nowhere new.
    """
    address = urljoin(login.provider.get_oauth2_adapter(request).profile_url, GRAPH_CHECK)
    headers = {"Authorization": f"Bearer {login.token.token}"}
    ids, found = sorted({theirs for theirs, _ in group_mapping()}), []
    with get_adapter().get_requests_session() as session:
        for start in range(0, len(ids), GRAPH_GROUPS_PER_REQUEST):
            asked = {"groupIds": ids[start : start + GRAPH_GROUPS_PER_REQUEST]}
            response = session.post(address, json=asked, headers=headers)
            response.raise_for_status()
            found += response.json()["value"]
    return found
