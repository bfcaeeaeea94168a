from allauth.account.decorators import secure_admin_login
from django.contrib import admin

admin.site.site_header = admin.site.site_title = "Toolcrib"
# The admin's own form would be a way round allauth's throttling.
admin.site.login = secure_admin_login(admin.site.login)  # type: ignore[method-assign]
