"""Telling secrets from settings among headers, environment variables and query parameters.

They hold both. A secret must be hidden in results, but a setting such as `X-Max-Tokens: 1000` must
not be, or every 1000 in a result would be rewritten. A credential's own secret is never judged
here: it is always hidden.
"""

import re
from collections.abc import Collection, Mapping
from urllib.parse import parse_qsl, quote, unquote_plus, urlencode, urlsplit

PASSWORD_IN_URL = re.compile(r"://[^/\s:]*:([^/\s]+)@")

# These three match a name as lower-case words with spaces between them.
_SECRET_WORD = (
    r"(\w*(key|token|secret|password|passwd|pwd|auth)|pass(phrase|code)?|authorization"
    r"|authentication|cred(ential)?|cookie|\w*session(id)?|(web)?hook|dsn|sig(nature)?|pin|pat"
    r"|appid)"
)
_SETTING = re.compile(
    r"\b(max|min|use) |\b(project|space|sort|partition) key$|(?<!hook) ur[il]$"
    r"|\b(limit|budget|count|size|length|ttl|timeout|seconds|type|mode|method|scheme|header|name"
    r"|user|username|region|version|file|path|dir)$"
)
# What these identify often looks random, and results are full of it.
_IDENTIFIER = re.compile(
    r"\b(tenant|org|organi[sz]ation|account|workspace|team|project|site|zone|database)( ?id)?$"
    r"|\b(version|model|host|region|file|path|dir)$"
)
_SWITCHES = {"true", "false", "none", "null", "auto", "basic", "bearer", "oauth", "token"}
_LONG_RUN = re.compile(r"[A-Za-z0-9_+=-]{20,}")
_PLAIN_WORDS = re.compile(r"[a-z]+([_-]\d?[a-z]+)+(-20\d\d-\d\d-\d\d)?")  # Perhaps with a date.
_MIXED_RUN = re.compile(r"(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{16,}", re.IGNORECASE)


def is_secret(name: str, value: str) -> bool:
    """Whether a named value looks like a secret. With no name, mixed letters and digits do."""
    words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)).lower()
    names_a_secret = re.search(rf"\b{_SECRET_WORD}s?\b", words)
    if PASSWORD_IN_URL.search(value) or (not name and _MIXED_RUN.search(value)):
        return True
    if any(not _PLAIN_WORDS.fullmatch(run) for run in _LONG_RUN.findall(value)):
        return bool(names_a_secret or not _IDENTIFIER.search(words))
    if _SETTING.search(words) or value.lower() in _SWITCHES:
        return False
    if value.isdigit():  # API_KEY=123456 is a secret, and SESSION_MINUTES=1440 is not.
        return bool(re.search(rf"\b{_SECRET_WORD}$", words))
    return bool(names_a_secret)


def public_host(url: str) -> str:
    """The URL's host and port, without any label that looks like a key."""
    return ".".join(part for part in urlsplit(url).netloc.split(".") if not is_secret("", part))


def split_keys(url: str, *, declared: Collection[str] = ()) -> tuple[str, dict[str, str]]:
    """The address without the keys in its query, and those keys as `{"?name": value}`."""
    parts = urlsplit(url)
    kept, keys = [], {}
    for pair in parts.query.split("&"):
        name, _, value = map(unquote_plus, pair.partition("="))
        if value and (name in declared or is_secret(name, value)) and f"?{name}" not in keys:
            keys[f"?{name}"] = value
        else:
            kept.append(pair)
    return parts._replace(query="&".join(kept)).geturl() if keys else url, keys


def with_keys(url: str, keys: Mapping[str, str]) -> str:
    """The address with `{"?name": value}` keys added to its query, unless it has those names."""
    if not keys:
        return url
    parts = urlsplit(url)
    present = dict(parse_qsl(parts.query, keep_blank_values=True))
    added = {name[1:]: key for name, key in keys.items() if name[1:] not in present}
    query = "&".join(filter(None, [parts.query, urlencode(added, quote_via=quote)]))
    return parts._replace(query=query).geturl()
