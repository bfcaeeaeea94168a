from typing import Any

from django import forms
from django.conf import settings

from assistant.accounts.tokens import assistant_id_for
from assistant.models import Token
from tools.models import User
from tools.permissions import rights_of


def assistant_choices(user: User) -> list[tuple[str, str]]:
    """Return the options for an MCP client's tools: all of the user's, or one assistant's."""
    narrower = [(a.name, f"Only those of {a.title or a}") for a in rights_of(user).assistants]
    return [("", "All of mine"), *narrower]


class TokenForm(forms.Form):
    name = forms.CharField(max_length=100, label="What is it for?", label_suffix="")
    scope = forms.ChoiceField(
        choices=[
            (Token.Scope.API, "A program, which may chat and approve as you"),
            (Token.Scope.TOOLS, "An MCP client, such as Claude Code, Cursor or VS Code"),
            (Token.Scope.CHAT, "An OpenAI-compatible chat client, such as Open WebUI"),
        ],
        required=False,
        initial=Token.Scope.API,
        widget=forms.RadioSelect,
        label="What will use it?",
        label_suffix="",
    )
    assistant = forms.CharField(
        required=False, label="Which tools may an MCP client use?", label_suffix=""
    )
    days = forms.IntegerField(
        min_value=1,
        max_value=settings.TOOLCRIB_TOKEN_DAYS,
        initial=min(90, settings.TOOLCRIB_TOKEN_DAYS),
        label="Days until it expires",
        label_suffix="",
    )

    def __init__(self, data: Any = None, *, user: User) -> None:
        super().__init__(data)
        self.user = user
        choices = assistant_choices(user)
        self.fields["assistant"].widget = forms.Select(choices=choices)
        if len(choices) == 1 and not self["assistant"].data:
            del self.fields["assistant"]

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        name, scope = data.pop("assistant", ""), data.get("scope", "")
        return data | {"assistant_id": assistant_id_for(self.user, name=name, scope=scope)}
