"""What Celery beat runs, and how often."""

from assistant.site.settings.approvals import TOOLCRIB_APPROVAL_WEBHOOK_URL

CELERY_BEAT_SCHEDULE = {
    task: {"task": task, "schedule": seconds, "options": {"expires": seconds}}
    for task, seconds in {
        "assistant.tasks.reclaim_turns": 15,
        "assistant.tasks.expire": 600,
        "assistant.conversations.learning.learn": 60,
        "assistant.profiles.tasks.write_due": 60,
        "selection.tasks.embed": 60,
        "tools.tasks.index_call_log": 30,
        "tools.tasks.sync_due": 60,
        **({"tools.tasks.notify_approvers": 5} if TOOLCRIB_APPROVAL_WEBHOOK_URL else {}),
    }.items()
}
