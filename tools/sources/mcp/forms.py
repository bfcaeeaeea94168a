"""Admin forms for an MCP server at a URL, and for one started as a command on the host."""

import shlex
from typing import Any

from django import forms

from tools.models import Source
from tools.sources.forms import SettingsForm


class ServerSettingsForm(SettingsForm):
    title = "MCP server"
    about = "A server at a URL."

    stateless = forms.BooleanField(required=False, help_text="Users may share one session.")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if url := self.fields.get("url"):
            url.required, url.help_text = True, "Such as https://mcp.example.com/mcp"

    @classmethod
    def fits(cls, source: Source) -> bool:
        return "command" not in source.config


class CommandSettingsForm(ServerSettingsForm):
    title = "MCP command"
    about = "A stdio server that runs on this host. For superusers only."
    slug = "command"
    superusers_only = True

    command = forms.CharField(
        widget=forms.TextInput({"class": "vLargeTextField"}),
        help_text="Such as: uvx mcp-server-time. No shell reads it.",
    )

    class Meta(SettingsForm.Meta):
        fields = ["name", "command", "stateless"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.fits(self.instance):
            config = self.instance.config
            self.initial["command"] = shlex.join([config["command"], *config.get("args", [])])

    @classmethod
    def fits(cls, source: Source) -> bool:
        return "command" in source.config

    def clean_command(self) -> list[str]:
        try:
            return shlex.split(self.cleaned_data["command"])
        except ValueError as error:
            raise forms.ValidationError(f"The command can't be read: {error}.") from None

    def edited_config(self) -> dict[str, Any]:
        command, *args = self.cleaned_data["command"]
        edited = super().edited_config()
        return edited | {"command": command, "args": args} if "command" in edited else edited
