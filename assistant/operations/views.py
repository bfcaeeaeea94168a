from django.conf import settings
from django.db import connection
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from assistant.operations.outages import disk_full, has_disk_space


@require_safe
@never_cache
def livez(request: HttpRequest) -> HttpResponse:
    """Liveness probe: answer 200 without checking anything, as a restart cures no outage."""
    return JsonResponse({"status": "alive"})


@require_safe
@never_cache
def healthz(request: HttpRequest) -> HttpResponse:
    """Readiness probe: answer 200 if Postgres answers and there is disk space, or else 503.

    A turn needs neither Redis nor Celery, so they are not checked.
    """
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
    return JsonResponse({"status": "ready"}) if has_disk_space() else disk_full()


@require_safe
@never_cache
def metrics(request: HttpRequest) -> HttpResponse:
    from assistant.operations.metrics import CONTENT_TYPE, report

    token = settings.TOOLCRIB_METRICS_TOKEN
    sent = request.headers.get("Authorization", "")
    if (token and constant_time_compare(sent, f"Bearer {token}")) or request.user.is_superuser:
        return HttpResponse(report(), content_type=CONTENT_TYPE)
    return JsonResponse({"detail": "Send TOOLCRIB_METRICS_TOKEN as a bearer token."}, status=403)
