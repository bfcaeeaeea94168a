import copy
import hashlib
import json
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from django.conf import settings
from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models
from simple_history.models import HistoricalRecords

from tools.db import ExactJSONField
from tools.encryption import EncryptedJSONField
from tools.models.policy import Rule
from tools.schemas import limits
from tools.schemas.for_providers import Portable, make_portable
from tools.schemas.spec import ToolSpec
from tools.schemas.validation import Checker, validate_schema
from tools.signals import announce_change

RESERVED_NAMES = ("find_tools", "run_code")
LONGEST_TIMEOUT = 3600
PLACEHOLDER = re.compile(r"\{([^{}/]+)\}")  # In a binding's path.


def no_arguments() -> dict[str, Any]:
    return {"type": "object", "properties": {}}


def path_shape(path: str) -> str:
    """Remove the names of a URL path's placeholders, so `/issues/{id}/` becomes `/issues/{}`."""
    return PLACEHOLDER.sub("{}", path).rstrip("/")


def request_key(binding: Mapping[str, Any]) -> str:
    """Hash a binding's HTTP method and path, ignoring placeholder names. "" if it has no path."""
    if "path" not in binding:
        return ""
    path = path_shape(str(binding["path"]))
    return hashlib.sha256(ascii([binding.get("method"), path]).encode()).hexdigest()


def validate_look_up(look_up: Any) -> None:
    shape = {"tool": str, "arguments": dict, "overwrites": bool}
    is_object = isinstance(look_up, dict) and "tool" in look_up
    if not is_object or any(type(value) is not shape.get(key) for key, value in look_up.items()):
        raise ValidationError('Give "tool" as text, and optionally "arguments" and "overwrites".')


class Tool(models.Model):
    source = models.ForeignKey("Source", models.CASCADE, related_name="tools")
    name = models.CharField(
        max_length=64,
        unique=True,
        validators=[
            RegexValidator(r"\A[a-zA-Z0-9_-]+\Z", "Use only letters, digits, _ and -."),
            RegexValidator(
                rf"\A({'|'.join(RESERVED_NAMES)})\Z", "That name is built in.", inverse_match=True
            ),
        ],
        help_text="What the model calls it.",
    )
    name_at_source = models.CharField(max_length=500)
    tag = models.CharField(
        max_length=64, blank=True, default="", help_text="Its group within the source."
    )
    description = models.TextField(blank=True, help_text="Read by selection and by the model.")
    input_schema = ExactJSONField(default=no_arguments, validators=[validate_schema])
    binding = EncryptedJSONField(default=dict, blank=True, help_text="How the source runs it.")
    as_listed = EncryptedJSONField(
        only="binding",
        default=dict,
        blank=True,
        editable=False,
        help_text="What the source last said. Empty for a tool that was made by hand.",
    )
    overrides = EncryptedJSONField(
        only="binding",
        default=dict,
        blank=True,
        editable=False,
        help_text="What admins chose for the fields in which the source has a say.",
    )

    enabled = models.BooleanField(default=True)
    # Why an import disabled it until an admin enables it. Empty if none did.
    held_because = models.TextField(blank=True, default="", db_default="", editable=False)
    read_only = models.BooleanField(
        default=False, help_text="Runs without approval. Any other tool waits for its user."
    )
    sends_outside = models.BooleanField(
        "sends data outside",
        default=False,
        help_text="Needs approval once a conversation holds a file or another source's result.",
    )
    warm = models.BooleanField(
        default=False,
        help_text="Start the read while the model is still writing. A wrong guess is discarded.",
    )
    pinned = models.BooleanField(default=False, help_text="Always among the ten that are sent.")
    hidden_fields = models.JSONField(
        default=list, blank=True, help_text="Optional arguments that the model is not shown."
    )

    look_up = models.JSONField(
        default=dict,
        db_default={},
        blank=True,
        validators=[validate_look_up],
        help_text="For a write whose path doesn't show it, the read of the record that it touches: "
        '{"tool": "get_issue", "overwrites": true}. Fixed "arguments" may be added.',
    )

    timeout_seconds = models.FloatField(
        default=30, validators=[MinValueValidator(0.1), MaxValueValidator(LONGEST_TIMEOUT)]
    )
    result_cap = models.PositiveIntegerField(
        null=True,
        blank=True,
        validators=[MinValueValidator(100)],
        help_text="Characters of a result that are kept. Empty means the site's default.",
    )
    calls_per_minute = models.PositiveIntegerField(
        null=True,
        blank=True,
        validators=[MinValueValidator(1)],
        help_text="Shared by all users and workers. Empty means no limit.",
    )
    price_per_call = models.DecimalField(
        max_digits=12,
        decimal_places=6,
        default=0,
        validators=[MinValueValidator(0)],
        help_text="In US dollars.",
    )

    groups = models.ManyToManyField("auth.Group", blank=True, related_name="tools")
    users = models.ManyToManyField(settings.AUTH_USER_MODEL, blank=True, related_name="tools")
    # No import grants the tool to these again.
    revoked_from = models.ManyToManyField(
        "auth.Group", editable=False, related_name="revoked_tools"
    )

    history = HistoricalRecords(excluded_fields=["as_listed", "overrides"])

    # Set only on the copy that the permission helper gives to a user who is under these rules.
    rules: tuple[Rule, ...] = ()

    class Meta:
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(fields=["source", "name_at_source"], name="one_per_listing"),
            models.CheckConstraint(
                condition=models.Q(warm=False) | models.Q(read_only=True),
                name="only_reads_are_warmed",
                violation_error_message="Only a read-only tool can be warmed.",
            ),
        ]

    def __str__(self) -> str:
        return self.name

    def save(self, *args: Any, **kwargs: Any) -> None:
        super().save(*args, **kwargs)
        announce_change()

    @cached_property
    def portable(self) -> Portable:
        return make_portable(self.input_schema, hidden=self.hidden_fields)

    @property
    def spec(self) -> ToolSpec:
        key = tuple(rule.arguments_text for rule in self.rules)
        if key not in self._specs:
            told = [
                t for r in self.rules for t in limits.describe(r.arguments, self.argument_names)
            ]
            description = "\n".join([self.description, *told])
            self._specs[key] = ToolSpec(self.name, description, self.portable.schema)
        return self._specs[key]

    @cached_property
    def _specs(self) -> dict[tuple[str, ...], ToolSpec]:
        """A cache of `spec` for each set of rules, shared by the copies that `under` makes."""
        return {}

    def under(self, rules: tuple[Rule, ...]) -> "Tool":
        """Return a copy of this tool with the rules that apply to one user attached."""
        bound = copy.copy(self)
        bound.rules, bound._specs = rules, self._specs
        return bound

    @property
    def approvers(self) -> set[Group]:
        """The groups whose approval the tool's rules require. Usually none."""
        return {rule.approvers for rule in self.rules if rule.approvers}

    @cached_property
    def argument_names(self) -> frozenset[str]:
        """The normalized names of this tool's arguments, which rules are matched against."""
        return limits.argument_names(self.input_schema, self.binding)

    @cached_property
    def checker(self) -> Checker:
        return Checker(self.input_schema)

    @property
    def tokens(self) -> int:
        return self.spec.tokens

    @property
    def is_gone(self) -> bool:
        """Whether the tool's source has stopped listing it."""
        return "gone" in self.as_listed

    @property
    def listed_request(self) -> str:
        """The hash of the tool's method and path, as its source last listed them."""
        return request_key(self.as_listed.get("binding", {}))

    @property
    def fingerprint(self) -> str:
        """A hash of the tool's definition, address and credential, to detect stale approvals."""
        identity = [self.name_at_source, self.description, self.input_schema, self.binding]
        text = json.dumps([self.source.destination, *identity], sort_keys=True)
        digest = hashlib.sha256(text.encode()).hexdigest()
        if credential := getattr(self.source, "credential", None):
            return hashlib.sha256(json.dumps([digest, *credential.identity]).encode()).hexdigest()
        return digest


class DeletedTool(models.Model):
    """A record that an admin deleted a source's tool, so that syncs don't add it again."""

    source = models.ForeignKey("Source", models.CASCADE, related_name="deleted_tools")
    name_at_source = models.CharField(max_length=500)
    request = models.CharField(max_length=64, blank=True)  # Its `request_key`, if that is known.

    class Meta:
        ordering = ["name_at_source"]
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["source", "name_at_source"], name="deleted_once")
        ]

    def __str__(self) -> str:
        return self.name_at_source


class RegistryVersion(models.Model):
    """One row whose value changes on any write to tools, sources or grants, to expire caches."""

    version = models.UUIDField()

    def __str__(self) -> str:
        return str(self.version)
