from assistant.models.conversation import Turn


class Dashboard(Turn):
    """Gives the dashboard a place in the admin's menu, and a permission of its own."""

    class Meta:
        proxy = True
        default_permissions = ["view"]
        verbose_name_plural = "dashboard"
