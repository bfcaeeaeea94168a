"""The form of a connected model. It takes a key, and never shows the stored one."""

from functools import partial
from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from assistant.models import ConnectedModel
from tools.admin.fields import JSONTextField


class ConnectedModelForm(forms.ModelForm[ConnectedModel]):
    key = forms.CharField(
        required=False,
        # What was just typed comes back after an error, so that it isn't saved as empty.
        widget=forms.PasswordInput({"autocomplete": "new-password"}, render_value=True),
        help_text="Stored encrypted, and sent only to this address.",
    )
    remove_key = forms.BooleanField(label="Remove the stored key", required=False)

    class Meta:
        widgets = {"base_url": forms.TextInput({"size": 60, "spellcheck": "false"})}
        field_classes = dict.fromkeys(("headers", "options"), partial(JSONTextField, rows=3))

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if "name" not in self.fields:  # The viewer may not change it.
            return
        self.fields["name"].required = False
        self.fields["name"].help_text = "What people pick. Empty means the model's own name."
        if self.instance.sealed:
            self.fields["key"].widget.attrs["placeholder"] = "Stored. Type to replace it."
        else:
            self.fields["remove_key"].widget = forms.HiddenInput()

    def clean_headers(self) -> Any:
        return self.cleaned_data["headers"] or {}

    def clean_options(self) -> Any:
        return self.cleaned_data["options"] or {}

    def clean(self) -> dict[str, Any]:
        super().clean()
        data = self.cleaned_data
        if "name" in data and "model" in data:
            data["name"] = data["name"] or data["model"]
        elif not data.get("name"):
            data.pop("name", None)
        if data.get("everyone") and data.get("groups"):
            self.add_error("everyone", "Untick this to keep the model to the chosen groups.")
        if "base_url" in data and (data.get("key") or data.get("remove_key")):
            self.instance.base_url = data["base_url"]
            try:
                self.instance.set_key(data.get("key", ""))
            except ValidationError as error:
                self.add_error("key", error)
        return data
