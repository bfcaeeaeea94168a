"""How much a user may ask for: turns a minute, turns at once, and monthly budgets.

All of it is counted in Postgres, so it holds across workers and without Redis.
"""

from datetime import date
from decimal import Decimal
from typing import Any

from django.conf import settings
from django.db import connection
from django.db.models import Q
from django.utils import timezone

from assistant.errors import OverLimit
from assistant.models import Budget, Spend, Turn
from assistant.providers.model import ChatModel
from tools.models import User

_SPENT = """
    (SELECT tokens FROM assistant_spend WHERE user_id = %(user)s AND month = %(month)s),
    EXISTS (SELECT FROM assistant_budget)
"""
_TURNS = """
    (SELECT count(*) FROM assistant_turn
     WHERE user_id = %(user)s AND created > now() - interval '1 minute'),
    (SELECT count(*) FROM assistant_turn
     WHERE user_id = %(user)s AND state = 'running' AND lease_until > now())
"""
_CLIENT_CALLS = """
    (SELECT count(*) FROM tools_call
     WHERE user_id = %(user)s AND created > now() - interval '1 minute' AND channel = 'mcp')
"""
# Each statement first says what is `due`. The user and their groups of this moment then pay it.
_PAY = """
    own AS (
        INSERT INTO assistant_spend AS total (user_id, month, tokens, cost)
        SELECT %(user)s, %(month)s, tokens, cost FROM due
        ON CONFLICT (user_id, month)
        DO UPDATE SET tokens = total.tokens + excluded.tokens, cost = total.cost + excluded.cost)
    INSERT INTO assistant_spend AS total (group_id, month, tokens, cost)
    SELECT group_id, %(month)s, tokens, cost FROM due, tools_user_groups WHERE user_id = %(user)s
    ORDER BY group_id  -- One order for all workers, so that none deadlock.
    ON CONFLICT (group_id, month)
    DO UPDATE SET tokens = total.tokens + excluded.tokens, cost = total.cost + excluded.cost
"""
_CHARGE_TURN = f"""
    WITH due AS (
        UPDATE assistant_turn turn SET charged_tokens = %(tokens)s, charged_cost = %(cost)s
        FROM (SELECT id, charged_tokens AS tokens, charged_cost AS cost
              FROM assistant_turn WHERE id = %(turn)s FOR NO KEY UPDATE) paid
        WHERE turn.id = paid.id AND (%(tokens)s, %(cost)s) > (paid.tokens, paid.cost)
        RETURNING charged_tokens - paid.tokens AS tokens, charged_cost - paid.cost AS cost),
    {_PAY}
"""
_CHARGE_COST = f"WITH due AS (SELECT 0 AS tokens, %(cost)s::numeric AS cost), {_PAY}"


def this_month() -> date:
    return timezone.localdate().replace(day=1)


def check_quotas(user: User, model: ChatModel) -> None:
    """Refuse a turn that the user may not start now."""
    recent, running, tokens, any_budgets = _read(user, _TURNS, _SPENT)
    if recent >= (limit := settings.TOOLCRIB_TURNS_PER_MINUTE):
        raise OverLimit(f"You may start {limit} turns a minute. Wait a moment, then try again.")
    if running >= (limit := settings.TOOLCRIB_TURNS_AT_ONCE):
        raise OverLimit(f"You may run {limit} turns at once. Wait for one to end, or stop it.")
    _check_budgets(user, tokens, any_budgets)
    if any_budgets and model.has_unknown_cost and any(b.cost is not None for b in budgets_of(user)):
        raise OverLimit(
            f"You have a budget in dollars, and {model.name} has no known price. Choose another "
            "model, or have an admin enter its prices."
        )


def check_budgets(user: User) -> None:
    """Refuse a further round, or a call, if a budget of the user's is used up."""
    _check_budgets(user, *_read(user, _SPENT))


def why_over_budget(user: User) -> str:
    """What `check_budgets` would refuse with, or nothing."""
    try:
        check_budgets(user)
    except OverLimit as error:
        return str(error)
    return ""


def check_client_call(user: User) -> None:
    """Refuse a call that one of the user's MCP clients may not make now."""
    recent, tokens, any_budgets = _read(user, _CLIENT_CALLS, _SPENT)
    if recent >= (limit := settings.TOOLCRIB_CLIENT_CALLS_PER_MINUTE):
        raise OverLimit(f"Your clients may make {limit} calls a minute. Wait, then try again.")
    _check_budgets(user, tokens, any_budgets)


def _read(user: User, *columns: str) -> Any:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {','.join(columns)}", {"user": user.pk, "month": this_month()})
        return cursor.fetchone()


def _check_budgets(user: User, tokens: int | None, any_budgets: bool) -> None:
    budgets = budgets_of(user) if any_budgets else []
    for budget in budgets:
        _check_budget(budget, *spent_against(budget))
    if not any(budget.user_id for budget in budgets):
        _check_budget(Budget(tokens=settings.TOOLCRIB_MONTHLY_TOKENS), tokens or 0, Decimal(0))


def budgets_of(user: User) -> list[Budget]:
    return list(Budget.objects.filter(Q(user=user) | Q(group__in=user.groups.all())))


def spent_against(budget: Budget) -> tuple[int, Decimal]:
    """This month's tokens and dollars."""
    spend = Spend.objects.filter(user=budget.user_id, group=budget.group_id, month=this_month())
    return spend.values_list("tokens", "cost").first() or (0, Decimal(0))


def charge_turn(turn: Turn) -> None:
    """Charge what the turn has used since it was last charged. A repeat charges nothing."""
    used = {"tokens": turn.input_tokens + turn.output_tokens, "cost": turn.total_cost or Decimal(0)}
    _charge(_CHARGE_TURN, user=turn.user_id, turn=turn.pk, **used)


def settle(turn: Turn, user: User) -> None:
    """Before each further round: charge for the last one, and refuse if no budget is left."""
    charge_turn(turn)
    check_budgets(user)


def charge_cost(user: User, cost: Decimal) -> None:
    """Charge the price of a call that belongs to no turn."""
    if cost:
        _charge(_CHARGE_COST, user=user.pk, cost=cost)


def _charge(statement: str, **values: Any) -> None:
    with connection.cursor() as cursor:
        cursor.execute(statement, {"month": this_month(), **values})


def _check_budget(budget: Budget, tokens: int, cost: Decimal) -> None:
    if budget.tokens is not None and tokens >= budget.tokens:
        amount = f"{budget.tokens:,} tokens"
    elif budget.cost is not None and cost >= budget.cost:
        amount = f"${budget.cost:,}"
    else:
        return
    whose = f"The group {budget.group}'s" if budget.group_id else "Your"
    raise OverLimit(f"{whose} monthly budget of {amount} is used up. An admin can raise it.")
