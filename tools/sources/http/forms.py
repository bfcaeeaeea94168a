"""The settings of a source whose tools a document describes."""

from tools.sources.forms import SettingsForm


class DocumentSettingsForm(SettingsForm):
    class Meta(SettingsForm.Meta):
        fields = ["name", "url", "document_url"]
