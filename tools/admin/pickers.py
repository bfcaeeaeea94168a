"""Who may search the choices of a form's picker."""

from django.contrib.admin.views.autocomplete import AutocompleteJsonView
from django.http import HttpRequest


class PickerView(AutocompleteJsonView):
    def has_perm(self, request: HttpRequest, obj: object = None) -> bool:
        """Whoever may fill in the form may see its choices, without the right to view them all."""
        owner = self.source_field.model
        if self.admin_site and self.admin_site.is_registered(owner):
            pages = self.admin_site.get_model_admin(owner)
            may_edit = pages.has_change_permission(request) or pages.has_add_permission(request)
            if may_edit and self.source_field.name in pages.get_autocomplete_fields(request):
                return True
        return super().has_perm(request)
