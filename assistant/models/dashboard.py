from assistant.models.conversation import Turn


class Dashboard(Turn):
    """A proxy model that gives the dashboard an entry in the admin's menu, and a permission."""

    class Meta:
        proxy = True
        default_permissions = ["view"]
        verbose_name_plural = "dashboard"
