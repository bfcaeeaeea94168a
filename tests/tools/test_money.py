from decimal import Decimal

import pytest

from tools.money import dollars


@pytest.mark.parametrize(
    ("amount", "shown"),
    [
        (Decimal("0E-8"), "$0.00"),
        (0.5, "$0.50"),
        (Decimal("0.125000"), "$0.125"),
        (0.1 + 0.2, "$0.30"),
        (0.9999, "$1.00"),
        (Decimal("0.00000001"), "$0.00000001"),
        (0.00042349, "$0.000423"),
        (Decimal("1E+2"), "$100.00"),
        (1234567.891, "$1,234,567.89"),
    ],
)
def test_money_has_cents_and_a_small_amount_is_never_shown_as_nothing(amount, shown):
    assert dollars(amount) == shown
