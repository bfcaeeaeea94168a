from uuid import uuid4

from tests.support.desk import listed
from tests.tools.sources.helpers import imported
from tools.calls.arguments import Draft
from tools.calls.gate import Origin, judge
from tools.models import Tool

ORDERS = {
    "type": "object",
    "properties": {
        "customer": {"type": "string"},
        "status": {"enum": ["paid", "refunded"], "description": "Only orders in this state."},
        "limit": {"type": "integer"},
        "filter[any]": {},
    },
    "required": ["customer"],
}
LATE_FILTER = ['{"customer": "', "Acme", ' Ltd"', ', "limit": 1', "50", "}"]


def warm_orders(url, user):
    document = {"tools": [listed("orders", schema=ORDERS, readOnlyHint=True)]}
    imported(document, base_url=url, trust_hints=True)
    Tool.objects.update(warm=True, price_per_call="0.25")
    user.tools.set(Tool.objects.all())
    return Tool.objects.get()


def stored(user, fragments, *, name="orders", every_ms=100):
    """A call as the gate stores it, written at a steady pace."""
    times = [(index + 1) * every_ms / 1000 for index in range(len(fragments))]
    draft = Draft(name, fragments=fragments, started=0, times=times)
    [call], _ = judge([draft], origin=Origin(user.workspaces.create(), reply=uuid4()))
    call.save()
    return call
