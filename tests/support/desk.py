"""A small catalogue that tests share."""

TEXT = {"type": "string"}


def listed(name, description, required, optional=None, *, read_only):
    properties = required | (optional or {})
    return {
        "name": name,
        "description": description,
        "inputSchema": {"type": "object", "properties": properties, "required": list(required)},
        "annotations": {"readOnlyHint": read_only},
    }


DESK = [
    listed(
        "find_invoices",
        "Find the invoices of a client.",
        {"client": TEXT},
        {"state": {"enum": ["open", "paid"]}, "limit": {"type": "integer"}},
        read_only=True,
    ),
    listed("send_mail", "Send an e-mail.", {"to": TEXT, "body": TEXT}, read_only=False),
]


def fillers(count):
    return [
        listed(f"gauge_{n}", f"Read pressure gauge {n} of the boiler.", {}, read_only=True)
        for n in range(count)
    ]
