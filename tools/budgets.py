"""Checking and charging monthly budgets, and the rate of MCP clients' calls.

All of it is counted in Postgres, so it holds across workers and without Redis.
"""

from datetime import date, timedelta
from decimal import Decimal

from django.conf import settings
from django.db import connection
from django.db.models.functions import Now
from django.utils import timezone

from tools.errors import OverLimit
from tools.models import Budget, Call, Channel, Spend, User
from tools.money import dollars

# The user's budgets and their groups', each with what has been spent. Without a budget of their
# own, a user has the site's default, which the second part gives.
_BUDGETS = """
    SELECT budget.id, budget.user_id, budget.group_id, budget.tokens, budget.cost,
           coalesce(spend.tokens, 0), coalesce(spend.cost, 0)
    FROM (SELECT id, user_id, group_id, tokens, cost FROM tools_budget
          WHERE user_id = %(user)s
             OR group_id IN (SELECT group_id FROM tools_user_groups WHERE user_id = %(user)s)
          UNION ALL
          SELECT NULL, %(user)s, NULL, %(default)s::bigint, NULL
          WHERE NOT EXISTS (SELECT FROM tools_budget WHERE user_id = %(user)s)) budget
    LEFT JOIN tools_spend spend ON month = %(month)s
        AND (spend.user_id = budget.user_id OR spend.group_id = budget.group_id)
    ORDER BY budget.id
"""
# The user pays, and so do their groups of this moment. One who was just deleted pays nothing.
_CHARGE = """
    WITH own AS (
        INSERT INTO tools_spend AS total (user_id, month, tokens, cost)
        SELECT id, %(month)s, %(tokens)s, %(cost)s FROM tools_user WHERE id = %(user)s
        ON CONFLICT (user_id, month)
        DO UPDATE SET tokens = total.tokens + excluded.tokens, cost = total.cost + excluded.cost)
    INSERT INTO tools_spend AS total (group_id, month, tokens, cost)
    SELECT group_id, %(month)s, %(tokens)s, %(cost)s FROM tools_user_groups WHERE user_id = %(user)s
    ORDER BY group_id  -- One order for all workers, so that none deadlock.
    ON CONFLICT (group_id, month)
    DO UPDATE SET tokens = total.tokens + excluded.tokens, cost = total.cost + excluded.cost
"""


def this_month() -> date:
    return timezone.localdate().replace(day=1)


def budgets_of(user_id: int) -> list[tuple[Budget, int, Decimal]]:
    """List (budget, tokens spent, dollars spent) this month for each budget that binds a user."""
    values = {"user": user_id, "month": this_month(), "default": settings.TOOLCRIB_MONTHLY_TOKENS}
    with connection.cursor() as cursor:
        cursor.execute(_BUDGETS, values)
        return [(Budget(*row[:5]), row[5], row[6]) for row in cursor.fetchall()]


def spent_against(budget: Budget) -> tuple[int, Decimal]:
    """The tokens and dollars that have been spent against the budget this month."""
    spend = Spend.objects.filter(user=budget.user_id, group=budget.group_id, month=this_month())
    return spend.values_list("tokens", "cost").first() or (0, Decimal(0))


def limit_reached(budget: Budget, tokens: int, cost: Decimal) -> str:
    """Describe the limit of the budget that this spending has reached, or return ""."""
    if budget.tokens is not None and tokens >= budget.tokens:
        return f"{budget.tokens:,} tokens"
    return dollars(budget.cost) if budget.cost is not None and cost >= budget.cost else ""


def check(user_id: int, *, price: Decimal = Decimal(0)) -> list[Budget]:
    """Return the user's budgets. Raise `OverLimit` if one is used up, or can't cover `price`."""
    budgets = budgets_of(user_id)
    for budget, tokens, cost in budgets:
        if limit := limit_reached(budget, tokens, cost):
            problem = f"{limit} is used up"
        elif budget.cost is not None and cost + price > budget.cost:
            problem = f"{dollars(budget.cost)} has too little left for this call"
        else:
            continue
        whose = f"The group {budget.group}'s" if budget.group_id else "Your"
        raise OverLimit(f"{whose} monthly budget of {problem}. An admin can raise it.")
    return [budget for budget, _, _ in budgets]


def charge(user_id: int, *, tokens: int = 0, cost: Decimal = Decimal(0)) -> None:
    """Add to what the user and their groups have spent this month. A negative cost is a refund."""
    if tokens or cost:
        with connection.cursor() as cursor:
            cursor.execute(
                _CHARGE, {"user": user_id, "month": this_month(), "tokens": tokens, "cost": cost}
            )


def pay(user_id: int, price: Decimal, *, spare: Decimal = Decimal(0)) -> None:
    """Charge a call's price, or raise `OverLimit` if a budget would have less than `spare` left.

    It needs a transaction. The budgets stay locked until that ends, so calls that are sent at once
    can't overspend together.
    """
    ids = [budget.pk for budget, _, _ in budgets_of(user_id) if budget.pk]
    list(Budget.objects.filter(pk__in=ids).order_by("pk").select_for_update())
    check(user_id, price=price + spare)
    charge(user_id, cost=price)


def check_client_rate(user: User) -> None:
    """Raise `OverLimit` if the user's MCP clients and their code have made too many calls."""
    recent = Call.objects.filter(user=user, created__gt=Now() - timedelta(minutes=1))
    limit = settings.TOOLCRIB_CLIENT_CALLS_PER_MINUTE
    if recent.filter(workspace__channel=Channel.MCP).count() >= limit:
        raise OverLimit(f"Your clients may make {limit} calls a minute. Wait, then try again.")
