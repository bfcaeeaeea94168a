"""The Django project: settings, URLs, and the web and Celery applications."""
