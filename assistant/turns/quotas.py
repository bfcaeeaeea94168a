"""How much a user may ask for: turns a minute, turns at once, and monthly budgets.

All of it is counted in Postgres, so it holds across workers and without Redis.
"""

from datetime import date
from decimal import Decimal

from django.conf import settings
from django.db import connection
from django.db.models import Q, Sum
from django.utils import timezone

from assistant.errors import OverLimit
from assistant.models import Budget, Spend, Turn
from tools.models import User

_USE = """
    SELECT
        (SELECT count(*) FROM assistant_turn
         WHERE user_id = %(user)s AND created > now() - interval '1 minute'),
        (SELECT count(*) FROM assistant_turn
         WHERE user_id = %(user)s AND state = 'running' AND lease_until > now()),
        (SELECT tokens FROM assistant_spend WHERE user_id = %(user)s AND month = %(month)s),
        EXISTS (SELECT FROM assistant_budget)
"""
_ADD = """
    INSERT INTO assistant_spend AS total (user_id, month, tokens, cost) VALUES (%s, %s, %s, %s)
    ON CONFLICT (user_id, month)
    DO UPDATE SET tokens = total.tokens + excluded.tokens, cost = total.cost + excluded.cost
"""


def this_month() -> date:
    return timezone.localdate().replace(day=1)


def check_quotas(user: User) -> None:
    """Refuse a turn that the user may not start now."""
    with connection.cursor() as cursor:
        cursor.execute(_USE, {"user": user.pk, "month": this_month()})
        recent, running, tokens, any_budgets = cursor.fetchone()
    if recent >= (limit := settings.TOOLCRIB_TURNS_PER_MINUTE):
        raise OverLimit(f"You may start {limit} turns a minute. Wait a moment, then try again.")
    if running >= (limit := settings.TOOLCRIB_TURNS_AT_ONCE):
        raise OverLimit(f"You may run {limit} turns at once. Wait for one to end, or stop it.")
    budgets = budgets_of(user) if any_budgets else []
    for budget in budgets:
        _check_budget(budget, *spent_against(budget))
    if not any(budget.user_id for budget in budgets):
        _check_budget(Budget(tokens=settings.TOOLCRIB_MONTHLY_TOKENS), tokens or 0, Decimal(0))


def budgets_of(user: User) -> list[Budget]:
    return list(Budget.objects.filter(Q(user=user) | Q(group__in=user.groups.all())))


def spent_against(budget: Budget) -> tuple[int, Decimal]:
    """This month's tokens and dollars."""
    holders = Q(user__groups=budget.group_id) if budget.group_id else Q(user=budget.user_id)
    totals = Spend.objects.filter(holders, month=this_month()).aggregate(
        tokens=Sum("tokens", default=0), cost=Sum("cost", default=0)
    )
    return totals["tokens"], totals["cost"]


def add_spend(turn: Turn) -> None:
    tokens, cost = turn.input_tokens + turn.output_tokens, (turn.cost or 0) + turn.tool_cost
    with connection.cursor() as cursor:
        cursor.execute(_ADD, [turn.user_id, this_month(), tokens, cost])


def _check_budget(budget: Budget, tokens: int, cost: Decimal) -> None:
    if budget.tokens is not None and tokens >= budget.tokens:
        amount = f"{budget.tokens:,} tokens"
    elif budget.cost is not None and cost >= budget.cost:
        amount = f"${budget.cost:,}"
    else:
        return
    whose = f"The group {budget.group}'s" if budget.group_id else "Your"
    raise OverLimit(f"{whose} monthly budget of {amount} is used up. An admin can raise it.")
