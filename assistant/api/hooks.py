"""The address at which a routine's webhook arrives. It needs no account: it is itself a secret."""

from django.http import HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from assistant.models import Routine
from assistant.routines import deliveries, triggers
from tools.encryption import Undecryptable
from tools.errors import OverLimit, Refusal
from tools.text import sha256_of


@csrf_exempt
@require_POST
def receive(request: HttpRequest, secret: str) -> JsonResponse:
    routine = Routine.objects.filter(hook_digest=sha256_of(secret)).first()
    if routine is None:
        return _answer(404, "There is no such webhook.")
    if len(body := request.read(deliveries.MOST_BYTES + 1)) > deliveries.MOST_BYTES:
        return _answer(413, f"A delivery may have {deliveries.MOST_BYTES:,} bytes at most.")
    key = routine.hook_secret
    if isinstance(key, Undecryptable):
        return _answer(503, "The signing secret can't be decrypted. Its owner must enter it again.")
    if key and not deliveries.is_signed(request.headers, body, secret=key):
        return _answer(403, "The signature is missing, wrong or too old.")
    try:
        delivery = deliveries.read(request.headers, body)
        if delivery.event != "ping":  # GitHub's greeting to a new webhook.
            triggers.deliver(routine, delivery)
    except OverLimit as error:
        return _answer(error.status, str(error), {"Retry-After": "60"})
    except Refusal as error:
        return _answer(error.status, str(error))
    return _answer(202, "Accepted.")


def _answer(status: int, detail: str, headers: dict[str, str] | None = None) -> JsonResponse:
    return JsonResponse({"detail": detail}, status=status, headers=headers)
