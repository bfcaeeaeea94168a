from django.contrib import admin
from django.urls import include, path

from assistant.operations import views as operations
from assistant.site import error_pages

urlpatterns = [
    path("api/", include("assistant.api.urls")),
    path("v1/", include("assistant.completions.urls")),
    path("admin/", admin.site.urls),
    path("connections/", include("tools.connections.urls")),
    path("", include("assistant.accounts.urls")),
    path("livez", operations.livez, name="livez"),
    path("healthz", operations.healthz, name="healthz"),
    path("metrics", operations.metrics, name="metrics"),
    path("", include("assistant.oauth.urls")),
    path("", include("assistant.pages.urls")),
]

handler400 = error_pages.bad_request
handler403 = error_pages.forbidden
handler404 = error_pages.not_found
handler500 = error_pages.server_error
