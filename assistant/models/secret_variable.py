from django.db import models


class SecretVariable(models.Model):
    """The environment variable that `toolcrib apply` read a secret from, for `export` to name."""

    slot = models.TextField(unique=True)
    name = models.TextField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.name
