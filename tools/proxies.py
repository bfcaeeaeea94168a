"""Which outgoing requests go through the proxy that the environment names."""

import urllib.request
from urllib.parse import urlsplit

LOOPBACK = ("localhost", "127.0.0.1", "[::1]")  # To a proxy, these would mean its own machine.


def proxy_for(url: str) -> str | None:
    """Return the proxy that the environment sets for a URL, or None. Loopback never has one.

    aiohttp can read the environment itself, but would then also send what ~/.netrc holds.
    """
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2].lower()
    if host.removesuffix(f":{parts.port}") in LOOPBACK:
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(host):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def direct_mounts() -> dict[str, None]:
    """Return the httpx mounts that keep loopback requests from going through a proxy."""
    return dict.fromkeys(f"all://{host}" for host in LOOPBACK)
