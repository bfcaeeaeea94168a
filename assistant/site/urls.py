from django.contrib import admin
from django.urls import include, path

urlpatterns = [
    path("api/", include("assistant.api.urls")),
    path("admin/", admin.site.urls),
    path("connections/", include("tools.connections.urls")),
    path("", include("assistant.accounts.urls")),
    path("", include("assistant.operations.urls")),
    path("", include("assistant.pages.urls")),
]
