"""The system prompt and the budgets."""

from functools import partial
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html
from django.utils.text import Truncator

from assistant.admin.base import SingleRowAdmin
from assistant.models import SystemPrompt
from assistant.providers.available import all_models
from tools.admin.base import BaseAdmin, badge, require
from tools.admin.fields import ProseField
from tools.budgets import limit_reached, spent_against, this_month
from tools.models import Budget, User
from tools.money import dollars


class SystemPromptForm(forms.ModelForm[SystemPrompt]):
    class Meta:
        field_classes = {"text": partial(ProseField, rows=16)}

    def clean_text(self) -> str:
        text: str = self.cleaned_data["text"]
        if not text.strip():
            raise ValidationError("Write a prompt, or delete this one to bring the default back.")
        return text


class BudgetForm(forms.ModelForm[Budget]):
    def clean(self) -> dict[str, Any] | None:
        if all(self.cleaned_data.get(limit, 0) is None for limit in ("tokens", "cost")):
            raise ValidationError("Give a limit: tokens, cost or both.")
        return super().clean()


@admin.register(SystemPrompt)
class SystemPromptAdmin(SingleRowAdmin):
    """The admin page of the one system prompt. Deleting the prompt restores the default."""

    form = SystemPromptForm


def use_of(budget: Budget) -> str:
    """Render this month's spending against a budget, with a badge if it is used up."""
    tokens, cost = spent_against(budget)
    of_tokens = "" if budget.tokens is None else f" of {budget.tokens:,}"
    of_cost = "" if budget.cost is None else f" of {dollars(budget.cost)}"
    mark = badge("Used up", "bad") if limit_reached(budget, tokens, cost) else ""
    return format_html("{} {}", f"{tokens:,}{of_tokens} tokens, {dollars(cost)}{of_cost}", mark)


def _past_default_budget() -> list[str]:
    """The names of the active users who have used up the default monthly token budget."""
    if (limit := settings.TOOLCRIB_MONTHLY_TOKENS) is None:
        return []
    users = User.objects.filter(is_active=True, budget=None).order_by("username")
    spent = users.filter(spend__month=this_month(), spend__tokens__gte=limit)
    return list(spent.values_list("username", flat=True))


@admin.register(Budget)
class BudgetAdmin(BaseAdmin[Budget]):
    form = BudgetForm
    list_display = ["__str__", "this_month"]
    list_select_related = ["user", "group"]
    search_fields = ["user__username", "group__name"]
    autocomplete_fields = ["user", "group"]

    def get_readonly_fields(self, request: HttpRequest, budget: Budget | None = None) -> list[str]:
        return ["this_month"] if budget else []

    def this_month(self, budget: Budget) -> str:
        return use_of(budget)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        require(self.has_view_or_change_permission(request))
        unpriced = [model.name for model in all_models() if not model.price]
        if unpriced and request.method == "GET" and Budget.objects.exclude(cost=None).exists():
            text = (
                f"No price is known for {', '.join(unpriced)}. People with a budget in dollars are "
                "refused such a model, unless it runs on this machine: then it counts as free. "
                "Enter prices under Models."
            )
            self.message_user(request, text, "warning")
        if request.method == "GET" and (names := _past_default_budget()):
            text = (
                f"The default of {settings.TOOLCRIB_MONTHLY_TOKENS:,} tokens a month is used up "
                f"for {Truncator(', '.join(names)).words(20)}. Add a budget to give a user more."
            )
            self.message_user(request, text, "warning")
        return super().changelist_view(request, extra_context)
