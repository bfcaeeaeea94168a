"""A small catalogue that tests share."""

TEXT = {"type": "string"}


def listed(name, description="Does a thing.", schema=None, **hints):
    """One entry of a `tools/list` result."""
    schema = schema or {"type": "object", "properties": {"text": TEXT}}
    return {"name": name, "description": description, "inputSchema": schema, "annotations": hints}


def schema_with(required, optional=None):
    properties = required | (optional or {})
    return {"type": "object", "properties": properties, "required": list(required)}


DESK = [
    listed(
        "find_invoices",
        "Find the invoices of a client.",
        schema_with(
            {"client": TEXT}, {"state": {"enum": ["open", "paid"]}, "limit": {"type": "integer"}}
        ),
        readOnlyHint=True,
    ),
    listed(
        "send_mail", "Send an e-mail.", schema_with({"to": TEXT, "body": TEXT}), readOnlyHint=False
    ),
]


def fillers(count):
    return [
        listed(
            f"gauge_{n}",
            f"Read pressure gauge {n} of the boiler.",
            schema_with({}),
            readOnlyHint=True,
        )
        for n in range(count)
    ]
