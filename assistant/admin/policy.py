"""The system prompt and the budgets."""

from functools import partial
from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from assistant.models import SystemPrompt
from assistant.providers.available import all_models
from tools.admin.base import BaseAdmin, require
from tools.admin.fields import ProseField
from tools.budgets import spent_against
from tools.models import Budget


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
class SystemPromptAdmin(BaseAdmin[SystemPrompt]):
    """The admin page of the one system prompt. Deleting the prompt restores the default."""

    form = SystemPromptForm

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def get_object(self, request: HttpRequest, *args: Any, **kwargs: Any) -> SystemPrompt:
        return SystemPrompt.objects.first() or SystemPrompt()

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        require(self.has_view_permission(request))
        return redirect("admin:assistant_systemprompt_change", SystemPrompt().pk)


def use_of(budget: Budget) -> str:
    tokens, cost = spent_against(budget)
    of_tokens = "" if budget.tokens is None else f" of {budget.tokens:,}"
    of_cost = "" if budget.cost is None else f" of ${budget.cost:,}"
    return f"{tokens:,}{of_tokens} tokens, ${cost:,.2f}{of_cost}"


@admin.register(Budget)
class BudgetAdmin(BaseAdmin[Budget]):
    form = BudgetForm
    list_display = ["__str__", "this_month"]
    list_select_related = ["user", "group"]
    search_fields = ["user__username", "group__name"]
    autocomplete_fields = ["user", "group"]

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
        return super().changelist_view(request, extra_context)
