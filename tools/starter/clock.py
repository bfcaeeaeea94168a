import re
import unicodedata
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo, available_timezones

from django.conf import settings

from tools import ToolError, tool
from tools.models import User

_OFFSET = re.compile(r"(?:UTC|GMT)? ?([+-])(0?\d|1[0-4])(?::?([0-5]\d))?", re.IGNORECASE)
# Often asked for, but no zone has their name. The database's own EST and MST ignore summer time.
_ALSO = {
    "America/Chicago": "dallas,houston,austin,central time,cdt",
    "America/Denver": "mountain time,mst,mdt",
    "America/Los_Angeles": "san francisco,seattle,california,pacific time,pst,pdt",
    "America/New_York": "new york city,nyc,boston,miami,washington dc,eastern time,est,edt",
    "Asia/Dubai": "abu dhabi,uae",
    "Asia/Kolkata": "delhi,new delhi,mumbai,bengaluru,bangalore,chennai,hyderabad",
    "Asia/Seoul": "south korea",
    "Asia/Shanghai": "beijing,shenzhen,guangzhou,china",
    "Asia/Tokyo": "osaka,kyoto,jst",
    "Europe/Berlin": "munich,frankfurt,hamburg,germany",
    "Europe/London": "uk,united kingdom,england",
}


@tool(read_only=True)
def world_clock(user: User, place: str | None = None) -> dict[str, str]:
    """Get the current time, date and weekday in any city, country or time zone.

    Args:
        place: A city or an IANA time zone, such as Tokyo or Europe/Paris. Leave it out for the
            user's own.
    """
    now = datetime.now(UTC).astimezone(_zone((place or "").strip() or _home(user)))
    return {
        "time_zone": str(now.tzinfo),
        "time": now.isoformat(timespec="seconds"),
        "weekday": f"{now:%A}",
    }


def _home(user: User) -> str:
    return user.time_zone or settings.TIME_ZONE


def _zone(place: str) -> tzinfo:
    if offset := _OFFSET.fullmatch(place):
        sign, hours, minutes = offset.groups("0")
        return timezone(int(f"{sign}1") * timedelta(hours=int(hours), minutes=int(minutes)))
    city = place.partition(",")[0]
    for name in (place, city.rpartition("/")[2]):
        zones = _zones().get(_plain(name), [])
        # "Paris, Texas" is not in Europe/Paris, so the answer always names the zone it used.
        if len(zones) == 1:
            return ZoneInfo(zones[0])
        if zones:
            raise ToolError(f"{place} has several time zones. Pick one: {', '.join(zones)}.")
    raise ToolError(
        f"No time zone is named after {place[:100]!r}. Call again with its IANA time zone, "
        "such as America/Chicago."
    )


@cache
def _zones() -> dict[str, list[str]]:
    """Map each country, city and zone name to its IANA time zones."""
    countries = {row[0]: _plain(row[1]) for row in _table("iso3166.tab")}
    zones: dict[str, list[str]] = {}
    for code, _, zone, *_ in _table("zone.tab"):
        zones.setdefault(countries[code], []).append(zone)
    for zone in sorted(available_timezones(), key=lambda zone: (-zone.count("/"), zone)):
        zones[_plain(zone.rpartition("/")[2])] = zones[_plain(zone)] = [zone]
    return zones | {name: [zone] for zone, names in _ALSO.items() for name in names.split(",")}


def _table(name: str) -> list[list[str]]:
    lines = (files("tzdata") / "zoneinfo" / name).read_text("utf-8").splitlines()
    return [line.split("\t") for line in lines if not line.startswith("#")]


def _plain(name: str) -> str:
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return " ".join(letters.lower().replace("_", " ").replace(".", "").split())
