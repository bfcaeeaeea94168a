import os

from celery import Celery

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "assistant.site.settings")
# `toolcrib prepare` has run Django's checks, which import every view and cost memory.
os.environ.setdefault("CELERY_SKIP_CHECKS", "1")

app = Celery("toolcrib")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.set_default()  # For every thread, not only this one.
app.autodiscover_tasks()
