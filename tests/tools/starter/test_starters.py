import pytest

from tools import ToolError
from tools.models import User
from tools.starter.arithmetic import do_arithmetic
from tools.starter.clock import world_clock

IN_PARIS = User(time_zone="Europe/Paris")


@pytest.mark.parametrize(
    ("place", "zone"),
    {
        "Tokyo": "Asia/Tokyo",
        "asia/tokyo": "Asia/Tokyo",
        "Tokyo, Japan": "Asia/Tokyo",
        "Japan": "Japan",
        "France": "Europe/Paris",
        "New York": "America/New_York",
        "America/New York": "America/New_York",
        "São Paulo": "America/Sao_Paulo",
        "Mumbai": "Asia/Kolkata",
        "EST": "America/New_York",
        "UTC": "UTC",
        "GMT+5:30": "UTC+05:30",
        "-08:00": "UTC-08:00",
        "": "Europe/Paris",
        None: "Europe/Paris",
    }.items(),
)
def test_the_clock_knows_places_as_models_write_them(place, zone):
    assert world_clock(IN_PARIS, place)["time_zone"] == zone


@pytest.mark.parametrize(
    ("place", "hint"), [("Australia", "Australia/Perth"), ("Atlantis", "IANA"), ("東京", "IANA")]
)
def test_the_clock_asks_rather_than_guesses(place, hint):
    with pytest.raises(ToolError, match=hint):
        world_clock(IN_PARIS, place)


@pytest.mark.parametrize(
    ("expression", "answer"),
    {
        "0.1 + 0.2": "0.3",
        "(1200 × 0.15) / 12": "15",
        "2^10 + 1": "1025",
        "1/3*3": "1",
        "123456789012345678901 * 10": "1234567890123456789010",
        "-7 // 2": "-4",
        "-7 % 3": "2",
        "round(sqrt(2), 3)": "1.414",
        "max(1, 2.5)": "2.5",
        "(10 +\r\n25)": "35",
        "round(pi, 20)": "3.14159265358979323846",
    }.items(),
)
def test_arithmetic_is_decimal(expression, answer):
    assert do_arithmetic(expression) == answer


@pytest.mark.parametrize(
    "expression",
    ["9**9**9**9", "1/0", "sqrt(-1)", "ln(0)", "open('x')", "(1).real", "1,000", "(" * 900, "1 +"],
)
def test_anything_but_bounded_arithmetic_is_refused(expression):
    with pytest.raises(ToolError):
        do_arithmetic(expression)


def test_a_percentage_is_not_taken_for_a_remainder():
    with pytest.raises(ToolError, match=r"Write 15% as 0\.15"):
        do_arithmetic("100 * 15% + 20")
