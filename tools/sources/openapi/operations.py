"""One operation as a tool: its arguments' schema, and the binding that places them in a request."""

import re
from collections import defaultdict
from collections.abc import Container
from typing import Any, NamedTuple

from tools.schemas.names import free_name
from tools.schemas.walk import Schema, combined, compact
from tools.sources import ListedTool
from tools.sources.http.request import FORM, JSON, MULTIPART, PLACEHOLDER, is_json
from tools.sources.openapi.schemas import Translator, Unsupported, properties_of, required_by

MAX_DESCRIPTION_CHARACTERS = 2000
_OUR_HEADERS = {"accept", "content-type", "content-length", "user-agent", "idempotency-key"}
_COLLECTION_FORMATS = {"ssv": "spaceDelimited", "tsv": "tabDelimited", "pipes": "pipeDelimited"}
# With one of these, a body's fields can't be judged apart from each other.
_ENTANGLING = {"anyOf", "oneOf", "not", "if", "patternProperties", "propertyNames"}
_ENTANGLING |= {"dependentRequired", "dependentSchemas", "minProperties", "maxProperties"}


class Operation(NamedTuple):
    method: str
    path: str
    fields: dict[str, Any]
    parameters: list[Any]  # The path's, then its own.

    @property
    def label(self) -> str:
        return f"{self.method} {self.path}"


def describe(
    operation: Operation, translator: Translator, *, taken: Container[str]
) -> tuple[ListedTool, list[str]]:
    """The tool, and the required headers that it has no value for."""
    if operation.method == "TRACE":
        raise Unsupported("TRACE would echo the source's credential.")
    arguments = _Arguments(operation, translator)
    tool = ListedTool(
        name=_name(operation, taken),
        description=_description(operation),
        input_schema=translator.standalone(arguments.schema),
        binding=arguments.binding,
        read_only_hint=operation.method in ("GET", "HEAD"),
    )
    return tool, arguments.missing_headers


def _name(operation: Operation, taken: Container[str]) -> str:
    by_path = "_".join([operation.method.lower(), *re.findall(r"[^\W_]+", operation.path)])
    name = str(operation.fields.get("operationId") or by_path)
    return free_name(name, taken=taken, salt=operation.label)


def _description(operation: Operation) -> str:
    summary, details = (
        str(operation.fields.get(k) or "").strip() for k in ("summary", "description")
    )
    text = details if details.startswith(summary.rstrip(".")) else f"{summary}\n{details}".strip()
    if len(text) > MAX_DESCRIPTION_CHARACTERS:
        text = text[:MAX_DESCRIPTION_CHARACTERS] + "…"
    # Generated documents repeat one text for a resource's every method, or have none at all.
    warning = "Deprecated. " if operation.fields.get("deprecated") is True else ""
    return f"{warning}{text} ({operation.label})".strip()


class _Arguments:
    """Parameters and the body's fields, side by side at the top level."""

    def __init__(self, operation: Operation, translator: Translator) -> None:
        self._translator = translator
        # Authors put a query or a fragment in a path to keep two operations' keys apart.
        path, _, query = operation.path.partition("#")[0].partition("?")
        fixed = "&".join(pair for pair in query.split("&") if not PLACEHOLDER.search(pair))
        self.schema: Schema = {"type": "object", "properties": {}, "required": []}
        self.schema["additionalProperties"] = False
        self.binding: dict[str, Any] = {"method": operation.method}
        self.binding["path"] = f"{path}?{fixed}" if fixed else path
        self.missing_headers: list[str] = []

        places: dict[str, dict[str, Any]] = defaultdict(dict)
        for parameter in map(translator.resolve, operation.parameters):
            places[parameter["in"]][str(parameter["name"])] = parameter
        for name in dict.fromkeys(PLACEHOLDER.findall(path)):
            declared = places["path"].get(name, {"type": "string"})
            self._add_parameter(name, "path", declared | {"required": True})
        for key, name in re.findall(r"([^&=]+)=\{([^{}]+)\}", query):
            places["query"].setdefault(key, places["path"].get(name, {"type": "string"}))
        for name, parameter in places["query"].items():
            self._add_parameter(name, "query", parameter)
        for name, parameter in places["header"].items():
            self._fix_header(name, parameter)
        if any(map(_is_required, places["cookie"].values())):
            self.missing_headers.append("Cookie")
        consumes = operation.fields.get("consumes") or translator.document.get("consumes") or []
        body = operation.fields.get("requestBody") or _swagger_body(places, consumes)
        if (body := translator.resolve(body)).get("content"):
            self._add_body(body)

    def _add(self, name: str, schema: Any, *, required: bool, rule: dict[str, Any]) -> str:
        taken, argument = self.schema["properties"], name
        if name in taken:
            argument = free_name(f"{rule['in']}_{name}", taken=taken, salt=name)
            rule = rule | {"name": name}
        taken[argument] = schema
        self.schema["required"] += [argument] * required
        if rule != {"in": "body"}:
            self.binding.setdefault("parameters", {})[argument] = rule
        return argument

    def _add_parameter(self, name: str, place: str, parameter: dict[str, Any]) -> None:
        schema = _described(_schema_of(parameter), parameter)
        rule = {"in": place} | _style_of(parameter)
        self._add(name, schema, required=_is_required(parameter), rule=rule)

    def _fix_header(self, name: str, parameter: dict[str, Any]) -> None:
        """No argument may set a header, so one is sent only if the document gives its value."""
        if not _is_required(parameter) or name.lower() in _OUR_HEADERS:
            return
        schema = self._translator.resolve(_schema_of(parameter))
        only = schema["enum"][0] if len(schema.get("enum") or []) == 1 else None
        value = schema.get("const", schema.get("default", only))
        if value is None or name.lower() == "host":
            self.missing_headers.append(name)
        else:
            text = value if isinstance(value, str) else compact(value)
            self.binding.setdefault("headers", {})[name] = text

    def _add_body(self, body: dict[str, Any]) -> None:
        usually_bare = self.binding["method"] not in ("POST", "PUT", "PATCH")
        if (media_type := _choose_media_type(body["content"])) is None:
            if usually_bare and not _is_required(body):
                return
            offered = ", ".join(body["content"])
            raise Unsupported(f"Its body is {offered}. Only JSON, forms and text can be sent.")
        content = body["content"][media_type] or {}
        schema = content.get("schema") or {}
        self.binding["body"] = _content_type(media_type)
        branches = list(self._translator.branches(schema))
        if self._is_file(schema):
            raise Unsupported("It takes a file upload.")
        is_text = media_type.startswith("text/") and not is_json(media_type)
        is_flat = any(map(properties_of, branches)) and not any(
            _ENTANGLING & b.keys() for b in branches
        )
        if is_flat and not is_text:
            self._add_fields(branches, content.get("encoding") or {})
        else:
            schema = {"type": "string"} if is_text else schema
            self.binding["whole_body"] = self._add(
                "body", _described(schema, body), required=_is_required(body), rule={"in": "body"}
            )
        if not _is_required(body) and (usually_bare or "whole_body" in self.binding):
            self.binding["body_is_optional"] = True

    def _add_fields(self, branches: list[Schema], encoding: dict[str, Any]) -> None:
        required = dict.fromkeys(name for branch in branches for name in required_by(branch))
        versions: dict[str, list[Any]] = defaultdict(list)
        for branch in branches:
            for name, schema in properties_of(branch).items():
                versions[name].append(schema)
            if branch.get("additionalProperties", False) not in (False, None):
                self.schema["additionalProperties"] = branch["additionalProperties"]
        fields = {
            name: combined("allOf", versions[name] or [{}]) for name in [*versions, *required]
        }
        fields = {n: s for n, s in fields.items() if not self._translator.is_read_only(s)}
        files = {
            n for n, s in fields.items() if self.binding["body"] == MULTIPART and self._is_file(s)
        }
        if files and (files == fields.keys() or files & required.keys()):
            raise Unsupported("It takes a file upload.")
        for name in (name for name in fields if name not in files):
            rule = {"in": "body"} | _style_of(encoding.get(name, {}))
            self._add(name, fields[name], required=name in required, rule=rule)

    def _is_file(self, schema: Any) -> bool:
        return any(
            branch.get("type") == "file"
            or branch.get("format") == "binary"
            or branch.get("contentEncoding") == "binary"
            or ("contentMediaType" in branch and "contentEncoding" not in branch)
            for start in (schema, *_inner(schema))
            for branch in self._translator.branches(start)
        )


def _inner(schema: Any) -> list[Any]:
    """The items of a list of files, and the branches of an optional one."""
    return [schema.get("items"), *(schema.get("anyOf") or [])] if isinstance(schema, dict) else []


def _is_required(node: dict[str, Any]) -> bool:
    return node.get("required") in (True, "true", "yes")


def _schema_of(parameter: dict[str, Any]) -> Schema:
    holder = next(iter((parameter.get("content") or {}).values()), parameter)
    # In Swagger 2, the parameter is its own schema.
    schema = holder.get("schema", {k: v for k, v in holder.items() if k != "required"})
    return schema if isinstance(schema, dict) else {}


def _described(schema: Any, holder: dict[str, Any]) -> Schema:
    about = {key: holder[key] for key in ("description", "deprecated") if holder.get(key)}
    return (schema if isinstance(schema, dict) else {}) | about


def _style_of(parameter: dict[str, Any]) -> dict[str, Any]:
    if "content" in parameter:
        return {"style": "json"} if any(map(is_json, parameter["content"])) else {}
    if parameter.get("type") == "array":  # Swagger 2.
        written = parameter.get("collectionFormat", "csv")
        return {"style": _COLLECTION_FORMATS.get(written, "form"), "explode": written == "multi"}
    return {key: parameter[key] for key in ("style", "explode") if key in parameter}


def _swagger_body(places: dict[str, dict[str, Any]], consumes: list[str]) -> dict[str, Any]:
    """Swagger 2's body or form parameters, as OpenAPI 3's request body."""
    for body in places["body"].values():
        offered = [kind for kind in consumes if kind not in (FORM, MULTIPART)] or [JSON]
        return {**body, "content": {kind: {"schema": body.get("schema")} for kind in offered}}
    if not (fields := places["formData"]):
        return {}
    schema = {
        "properties": {name: _schema_of(field) for name, field in fields.items()},
        "required": [name for name, field in fields.items() if _is_required(field)],
    }
    has_file = any(field.get("type") == "file" for field in fields.values())
    kind = MULTIPART if has_file or (MULTIPART in consumes and FORM not in consumes) else FORM
    return {"content": {kind: {"schema": schema, "encoding": fields}}}


def _content_type(media_type: str) -> str:
    """A parameter of a JSON type can choose the API's version. What we send is always UTF-8."""
    if is_json(media_type) and "*" not in media_type:
        return re.sub(r"(?i);\s*charset=[^;]*", "", media_type).strip()
    return JSON if "*" in media_type else media_type.partition(";")[0].strip()


def _choose_media_type(offered: dict[str, Any]) -> str | None:
    for wanted in (JSON, r".*[/+]json", r"(\*|application)/\*", FORM, MULTIPART, r"text/(?!xml).*"):
        for media_type in offered:
            if re.fullmatch(wanted, media_type.partition(";")[0].strip()):
                return media_type
    # YAML, XML and the like can be sent where the document describes them as a plain string.
    strings = (
        t for t, c in offered.items() if ((c or {}).get("schema") or {}).get("type") == "string"
    )
    return next(strings, None)
