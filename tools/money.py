"""Formatting amounts of money."""

from decimal import Decimal


def dollars(amount: Decimal | float) -> str:
    """Format US dollars with cents, and to three significant digits if that is finer.

    For example: $1,250.00, $0.50, $0.125 and $0.00042.
    """
    exact = Decimal(str(amount))
    places = max(2, 2 - exact.adjusted()) if exact else 2
    whole, fraction = f"{exact:,.{places}f}".split(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"
