"""A model that an admin has connected, with its own address, key, options and people."""

import json
import re
from collections.abc import Iterable
from typing import Any

from django.conf import settings
from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.core.validators import MinValueValidator
from django.db import models, transaction
from yarl import URL

from assistant.models.conversation import Conversation
from tools.credentials.vault import seal, unseal
from tools.encryption import EncryptedCharField, EncryptedJSONField, UnusableSecret, validate_keys
from tools.models import Assistant

KEY_PLACEHOLDER = "{key}"
SMALLEST_CONTEXT = 2048
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_OWN_HEADERS = {"host", "content-length", "content-type", "transfer-encoding", "connection"}
_OWN_FIELDS = {"model", "messages", "input", "system", "instructions", "tools", "stream", "n"}


def validate_base_url(text: str) -> None:
    try:
        url = URL(text)
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host or re.search(r"[\s<>{}#]", text):
        raise ValidationError("Enter an address such as https://HOST/v1.")
    if url.user or url.password:
        raise ValidationError("Keep the password out of the address: enter it as the key.")
    if ending := re.search(r"/(chat/completions|responses|v1/messages)/?$", url.path):
        raise ValidationError(f"Leave out {ending[0]}, which is added to the address.")


def validate_headers(headers: Any) -> None:
    if not isinstance(headers, dict):
        raise ValidationError('Give names and values, such as {"X-Team": "blue"}.')
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(str(name)) or str(name).lower() in _OWN_HEADERS:
            raise ValidationError(f"{name!r} is not a header that can be set.")
        if not isinstance(value, str) or not (value.isascii() and value.isprintable()):
            raise ValidationError(f"The value of {name} must be one line of ASCII text, in quotes.")


def validate_options(options: Any) -> None:
    if not isinstance(options, dict):
        raise ValidationError('Give names and values, such as {"temperature": 0.2}.')
    if own := sorted(_OWN_FIELDS & options.keys()):
        raise ValidationError(f"Toolcrib sets these itself: {', '.join(own)}.")
    try:
        json.dumps(options, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise ValidationError(f"Options must be plain JSON: {error}.") from None


def _price_field(label: str, help_text: str) -> Any:
    return models.DecimalField(
        label,
        max_digits=12,
        decimal_places=6,
        null=True,
        blank=True,
        validators=[MinValueValidator(0)],
        help_text=help_text,
    )


class ConnectedModel(models.Model):
    class Wire(models.TextChoices):
        ANTHROPIC = "anthropic", "Anthropic Messages"
        CHAT = "openai-chat", "Chat Completions"
        RESPONSES = "openai-responses", "OpenAI Responses"

    class AddedTools(models.TextChoices):
        NATIVE = "native", "Native: the provider's own way"
        TEXT = "text", "Text: in the conversation"
        REPLACE = "replace", "Replace: for small models, and loses the cache"

    name = models.CharField(max_length=200, unique=True, help_text="What people pick.")
    wire = models.CharField(max_length=20, choices=Wire, help_text="The format that it speaks.")
    model = models.CharField(max_length=200, help_text="What the provider calls it.")
    base_url = EncryptedCharField("address", max_length=500, validators=[validate_base_url])
    sealed = models.TextField(blank=True, editable=False, help_text="The key, encrypted.")
    headers = EncryptedJSONField(
        default=dict,
        blank=True,
        validators=[validate_headers],
        help_text=f"Sent with each request. {KEY_PLACEHOLDER} in a value stands for the key.",
    )
    options = EncryptedJSONField(
        default=dict,
        blank=True,
        validators=[validate_options],
        help_text='Merged into each request, such as {"reasoning_effort": "low"}.',
    )
    # The variables that `toolcrib apply` read secrets from, by each secret's hash.
    variable_names = EncryptedJSONField(default=dict, blank=True, editable=False)
    context_tokens = models.PositiveIntegerField(
        "context size",
        null=True,
        blank=True,
        validators=[MinValueValidator(SMALLEST_CONTEXT)],
        help_text="In tokens. Empty means the price list's figure, or else 128,000.",
    )
    takes_images = models.BooleanField(default=True, help_text="And scanned PDFs.")
    added_tools = models.CharField(
        max_length=10,
        choices=AddedTools,
        blank=True,
        default="",
        help_text="How it gets tools in mid-conversation. Empty means native where the provider "
        "is known to take that, and text elsewhere.",
    )
    input_price = _price_field("input price", "US dollars a million. Empty means the list price.")
    cached_price = _price_field("cached input price", "Empty means the input price.")
    output_price = _price_field("output price", "Enter 0 in both for a model that costs nothing.")

    enabled = models.BooleanField(default=True)
    is_default = models.BooleanField(
        "default", default=False, help_text="New conversations start with it."
    )
    # A field of its own, so that deleting a model's last group doesn't open it to all.
    everyone = models.BooleanField(default=True, help_text="If not, only the groups below.")
    groups = models.ManyToManyField(Group, blank=True, related_name="connected_models")

    class Meta:
        verbose_name = "model"
        ordering = ["-is_default", "pk"]

    def __str__(self) -> str:
        return self.name

    def key(self) -> str:
        """Decrypt and return the API key.

        Raises UnusableSecret if it was entered for another address.
        """
        return str(unseal(self.sealed, audience=self._audience)) if self.sealed else ""

    def set_key(self, key: str) -> None:
        """Encrypt the API key, bound to the model's current address. An empty key removes it."""
        key = key.strip()
        if not (key.isascii() and key.isprintable()):
            raise ValidationError("The key must be one line of ASCII text.")
        try:
            self.sealed = seal(key, audience=self._audience) if key else ""
        except UnusableSecret as error:
            raise ValidationError(str(error)) from None

    @property
    def _audience(self) -> str:
        return f"model at {self.base_url.rstrip('/')}"

    def clean(self) -> None:
        validate_keys()
        problems = {}
        if self.name in settings.TOOLCRIB_MODELS:
            problems["name"] = "A model in TOOLCRIB_MODELS has this name."
        if self.wire == self.Wire.ANTHROPIC and self.base_url.rstrip("/").endswith("/v1"):
            problems["base_url"] = "Leave out /v1, which this wire adds to the address."
        if self.wire == self.Wire.CHAT and self.added_tools == self.AddedTools.NATIVE:
            problems["added_tools"] = "Chat Completions has no native way. Choose text."
        prices = (self.input_price, self.output_price)
        if None in prices and (prices != (None, None) or self.cached_price is not None):
            problems["output_price"] = "Enter both the input and the output price, or no price."
        for name in ("headers", "options"):  # Django runs no validator on an empty value.
            if not (value := getattr(self, name)) and value != {}:
                problems[name] = "Give names and values, or {} for none."
        try:
            self.key()
        except UnusableSecret:
            problems["base_url"] = (
                "The stored key can't be sent to this address. Enter the key again, or remove it."
            )
        if problems:
            raise ValidationError(problems)


@transaction.atomic
def save_model(
    row: ConnectedModel, *, key: str | None = None, groups: Iterable[Group] | None = None
) -> None:
    """Validate and save a connected model, with its API key and groups. Raises ValidationError.

    A `key` of None keeps the stored one, and "" removes it. `groups` of None keeps them too; they
    count only where `row.everyone` is false. Assistants and conversations follow a new name.
    """
    if key is not None:
        row.set_key(key)
    row.full_clean()
    if row.is_default:
        ConnectedModel.objects.filter(is_default=True).exclude(pk=row.pk).update(is_default=False)
    old_name = ConnectedModel.objects.filter(pk=row.pk).values_list("name", flat=True).first()
    if old_name and old_name != row.name:
        Assistant.objects.filter(model=old_name).update(model=row.name)
        Conversation.objects.filter(model=old_name).update(model=row.name)
    row.save()
    if groups is not None:
        row.groups.set(groups)
