"""Converting one OpenAPI operation to a tool: its argument schema and its request binding."""

import re
from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

from tools.models.tool import PLACEHOLDER
from tools.schemas.names import free_name
from tools.schemas.walk import Schema, combined
from tools.sources import FILE_ARGUMENT, ListedTool
from tools.sources.http.request import FORM, JSON, MULTIPART, bare_type, is_json
from tools.sources.openapi.schemas import Translator, Unsupported, properties_of, required_by
from tools.text import compact

MAX_DESCRIPTION_CHARACTERS = 2000
_OUR_HEADERS = {"accept", "content-type", "content-length", "user-agent", "idempotency-key"}
_OR_A_FILE = "To send a file here as base64, give its name, such as file_1."
_BINARY_BODY = re.compile(r"(image|audio|video)/|application/(octet-stream|pdf|zip|gzip|x-tar)")
_PLACES = {"path", "query", "querystring", "header", "cookie", "body", "formData"}
_COLLECTION_FORMATS = {"ssv": "spaceDelimited", "tsv": "tabDelimited", "pipes": "pipeDelimited"}
# With one of these, a body's fields can't be judged apart from each other.
_ENTANGLING = {"anyOf", "oneOf", "not", "if", "patternProperties", "propertyNames"}
_ENTANGLING |= {"dependentRequired", "dependentSchemas", "minProperties", "maxProperties"}
JSON_PATCH = "application/json-patch+json"
# Kubernetes offers JSON Patch first, with the schema of an object. Only a merge patch is one.
_PREFERRED_MEDIA_TYPES = (
    JSON,
    r"application/merge-patch\+json",
    r"(?!application/json-patch).*[/+]json",
    re.escape(JSON_PATCH),
    r"(\*|application)/\*",
    FORM,
    MULTIPART,
    r"text/(?!xml).*",
)


class Operation(NamedTuple):
    name: str
    method: str
    path: str
    fields: dict[str, Any]
    parameters: list[Any]  # The path's, then its own.

    @property
    def label(self) -> str:
        return f"{self.method} {self.path}"

    @property
    def tags(self) -> list[str]:
        tags = self.fields.get("tags")
        return [str(tag) for tag in tags] if isinstance(tags, list) else []


class ParameterPolicy(NamedTuple):
    """The parameters that a source fills in itself, and the headers that arguments may set."""

    supplied: set[tuple[str, str]]  # By place and name. These are no arguments.
    open_headers: set[str]

    def supplies(self, place: str, name: str) -> bool:
        if place == "header":
            return name.lower() in {n.lower() for p, n in self.supplied if p == place}
        return (place, name) in self.supplied


def describe(
    operation: Operation, translator: Translator, policy: ParameterPolicy
) -> tuple[ListedTool, list[str]]:
    """Convert an operation to a tool. Also return the required headers that nothing supplies."""
    if operation.method == "TRACE":
        raise Unsupported("TRACE would echo the source's credential.")
    if operation.method == "CONNECT" or not re.fullmatch(r"[A-Z-]+", operation.method):
        raise Unsupported("Its method can't be sent.")
    arguments = _Arguments(operation, translator, policy)
    tool = ListedTool(
        name=operation.name,
        description=_description(operation),
        input_schema=translator.standalone(arguments.schema),
        binding=arguments.binding,
        read_only_hint=operation.method in ("GET", "HEAD", "QUERY"),
        tag=next(iter(operation.tags), ""),
    )
    return tool, arguments.missing_headers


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
    """Builds a tool's schema and binding. Parameters and body fields become its arguments."""

    def __init__(
        self, operation: Operation, translator: Translator, policy: ParameterPolicy
    ) -> None:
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
        if unknown := places.keys() - _PLACES:
            raise Unsupported(
                f"It takes a parameter in {min(map(str, unknown))}, which is no known place."
            )
        for parameter in places["querystring"].values():
            places["query"] |= self._query_fields(parameter)
        for name in dict.fromkeys(PLACEHOLDER.findall(path)):
            declared = places["path"].get(name, {"type": "string"})
            self._add_parameter(name, "path", declared | {"required": True})
        for key, name in re.findall(r"([^&=]+)=\{([^{}]+)\}", query):
            places["query"].setdefault(key, places["path"].get(name, {"type": "string"}))
        for place in ("query", "header", "cookie"):
            places[place] = {
                n: p for n, p in places[place].items() if not policy.supplies(place, n)
            }
        for name, parameter in places["query"].items():
            self._add_parameter(name, "query", parameter)
        for name, parameter in places["header"].items():
            if name.lower() in policy.open_headers:
                self._add_parameter(name, "header", parameter)
            else:
                self._fix_header(name, parameter)
        if any(map(_is_required, places["cookie"].values())):
            self.missing_headers.append("Cookie")
        consumes = operation.fields.get("consumes") or translator.document.get("consumes") or []
        body = operation.fields.get("requestBody") or _swagger_body(places, consumes)
        if (body := translator.resolve(body)).get("content"):
            self._add_body(body)
        if declared_headers := self._response_headers(operation):
            self.binding["response_headers"] = declared_headers

    def _response_headers(self, operation: Operation) -> list[str]:
        names = set()
        with suppress(Unsupported, AttributeError, TypeError):  # A call needs none of this.
            for status, response in (operation.fields.get("responses") or {}).items():
                if str(status).startswith("2") or status == "default":
                    names |= set(self._translator.resolve(response).get("headers") or ())
        return sorted({str(name).lower() for name in names} - _OUR_HEADERS)

    def _add(self, name: str, schema: Any, *, required: bool, rule: dict[str, Any]) -> str:
        """Add an argument to the schema and binding, renamed on a clash. Return its name."""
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
        schema = _with_description(_schema_of(parameter), parameter)
        rule = {"in": place} | _style_of(parameter)
        if rule.get("style") != "json":
            schema = _without_null(schema)
        self._add(name, schema, required=_is_required(parameter), rule=rule)

    def _query_fields(self, parameter: dict[str, Any]) -> dict[str, Any]:
        """Split an OpenAPI 3.2 `querystring` parameter into one query parameter for each field."""
        if FORM not in parameter["content"]:
            raise Unsupported(f"Its whole query is {', '.join(parameter['content'])}, not a form.")
        content = self._translator.resolve(parameter["content"][FORM])
        branches = self._translator.branches(content.get("schema") or {})
        if not _is_flat(branches):  # One object, whose keys are spread over the query.
            return {
                parameter["name"]: {k: v for k, v in parameter.items() if k != "content"}
                | {"schema": content.get("schema") or {"type": "object"}}
            }
        required = {name for branch in branches for name in required_by(branch)}
        styles = content.get("encoding") or {}
        fields = {}
        for name, schema in _fields_of(branches).items():
            style = _style_of(styles.get(name, {}))
            if not style and any(map(_is_object, self._translator.branches(schema))):
                style = {"style": "json"}
            fields[name] = {"schema": schema, "required": name in required} | style
        return fields

    def _fix_header(self, name: str, parameter: dict[str, Any]) -> None:
        """Bind a required header to the document's constant or default, or note it as missing."""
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
        usually_bare = self.binding["method"] not in ("POST", "PUT", "PATCH", "QUERY")
        if (media_type := _choose_media_type(body["content"])) is None:
            if usually_bare and not _is_required(body):
                return
            if binary := next(filter(_BINARY_BODY.match, body["content"]), None):
                return self._add_file_body(binary, body)
            offered = ", ".join(body["content"])
            raise Unsupported(
                f"Its body is {offered}. Only JSON, forms, text and files can be sent."
            )
        offered = body["content"]
        upload = self._upload_type({k: v for k, v in offered.items() if k != media_type})
        if upload and (both := self._either_body(offered[media_type], offered[upload])):
            self.binding["body_without_files"] = _content_type(media_type, None)
            media_type, body = upload, body | {"content": {upload: both}}
        content = self._translator.resolve(body["content"][media_type] or {})
        schema = content.get("schema") or {}
        branches = self._translator.branches(schema)
        if (
            usually_bare
            and schema.get("additionalProperties") is False
            and not _fields_of(branches)
        ):
            return  # Stripe gives every read a body that can hold nothing.
        if self._is_file(schema) or (media_type == MULTIPART and schema.get("type") == "array"):
            binary = next(filter(_BINARY_BODY.match, body["content"]), media_type)
            return self._add_file_body(binary, body)
        self.binding["body"] = media_type = _content_type(media_type, content)
        if media_type == JSON_PATCH and schema == {"type": "object"}:  # As Jira describes one.
            schema = {"type": "array", "items": {"type": "object", "required": ["op", "path"]}}
        is_text = media_type.startswith("text/") and not is_json(media_type)
        if _is_flat(branches) and not is_text:
            self._add_fields(branches, content.get("encoding") or {})
        else:
            schema = _with_description({"type": "string"} if is_text else schema, body)
            if media_type != JSON:  # Such as a merge patch, which replaces each list that it names.
                schema["description"] = (
                    f"{schema.get('description', '')} Sent as {media_type}.".strip()
                )
            self.binding["whole_body"] = self._add(
                "body", schema, required=_is_required(body), rule={"in": "body"}
            )
        if not _is_required(body) and (usually_bare or "whole_body" in self.binding):
            self.binding["body_is_optional"] = True

    def _upload_type(self, offered: dict[str, Any]) -> str | None:
        """Return the body's multipart media type, if that has a file field."""
        for media_type in offered:
            if bare_type(media_type) == MULTIPART:
                branches = self._branches_of(offered[media_type])
                fields = _fields_of(branches).values() if _is_flat(branches) else ()
                if any(self._is_file(s) and not self._translator.is_read_only(s) for s in fields):
                    return media_type
        return None

    def _either_body(self, plain: Any, upload: Any) -> dict[str, Any] | None:
        """Merge a body's multipart and plain variants into one schema, so one tool can send either.

        Return None if that would lose something: the other type is no object of fields.
        """
        ours, theirs = self._branches_of(upload), self._branches_of(plain)
        fields = _fields_of(ours)
        if not _is_flat(theirs):  # Such as one record or a list of them.
            options = [s for b in theirs for key in ("oneOf", "anyOf") for s in b.get(key) or []]
            same = (
                bs for bs in map(self._translator.branches, options) if _fields_of(bs) == fields
            )
            if not (theirs := next(same, [])):
                return None
        required = [name for branch in ours for name in required_by(branch)]
        required = [name for name in required if any(name in required_by(b) for b in theirs)]
        files = {name: schema for name, schema in fields.items() if self._is_file(schema)}
        schema = {"properties": fields | _fields_of(theirs) | files, "required": required}
        schema |= {k: b[k] for b in theirs for k in ("additionalProperties",) if k in b}
        return {**self._translator.resolve(upload), "schema": schema}

    def _branches_of(self, content: Any) -> list[Schema]:
        return self._translator.branches(
            self._translator.resolve(content or {}).get("schema") or {}
        )

    def _add_file_body(self, media_type: str, body: dict[str, Any]) -> None:
        if media_type.startswith(("multipart/", FORM)):
            raise Unsupported("It takes a file in a form, but doesn't name the form's field.")
        self.binding["body"] = media_type
        self.binding["whole_body"] = self._add_file("body", body, required=_is_required(body))
        if not _is_required(body):
            self.binding["body_is_optional"] = True

    def _add_file(
        self, name: str, holder: dict[str, Any], *, required: bool, is_list: bool = False
    ) -> str:
        about = f"{holder.get('description') or ''} {FILE_ARGUMENT['description']}".strip()
        schema: Schema = (
            {"type": "array", "items": {"type": "string"}} if is_list else FILE_ARGUMENT
        )
        argument = self._add(
            name, schema | {"description": about}, required=required, rule={"in": "body"}
        )
        self.binding.setdefault("files", []).append(argument)
        return argument

    def _add_fields(self, branches: list[Schema], encoding: dict[str, Any]) -> None:
        required = dict.fromkeys(name for branch in branches for name in required_by(branch))
        for branch in branches:
            if branch.get("additionalProperties", False) not in (False, None):
                self.schema["additionalProperties"] = branch["additionalProperties"]
        fields = _fields_of(branches)
        fields = {n: s for n, s in fields.items() if not self._translator.is_read_only(s)}
        for name in fields:
            rule = {"in": "body"} | _style_of(encoding.get(name, {}))
            is_list = any(b.get("type") == "array" for b in self._translator.branches(fields[name]))
            if self.binding["body"] == MULTIPART and self._is_file(fields[name]):
                holder = self._translator.resolve(fields[name])
                self._add_file(name, holder, required=name in required, is_list=is_list)
                continue
            if is_list and is_json(str(encoding.get(name, {}).get("contentType"))):
                rule["style"] = "json"
            if not any(map(_is_base64, self._translator.branches(fields[name]))):
                self._add(name, fields[name], required=name in required, rule=rule)
                continue
            schema = self._translator.resolve(fields[name])
            about = f"{schema.get('description') or ''} {_OR_A_FILE}".strip()
            schema = schema | {"description": about}
            argument = self._add(name, schema, required=name in required, rule=rule)
            self.binding.setdefault("base64_files", []).append(argument)

    def _is_file(self, schema: Any) -> bool:
        return any(
            branch.get("type") == "file"
            or branch.get("format") == "binary"
            or branch.get("contentEncoding") == "binary"
            or ("contentMediaType" in branch and "contentEncoding" not in branch)
            for start in (schema, *_items_and_alternatives(schema))
            for branch in self._translator.branches(start)
        )


def _is_flat(branches: list[Schema]) -> bool:
    """Return whether an object schema's properties can each become a separate argument."""
    return any(map(properties_of, branches)) and not any(_ENTANGLING & b.keys() for b in branches)


def _is_base64(schema: Schema) -> bool:
    """Return whether a string field holds base64, going by its format or its description."""
    if schema.get("type") != "string" or schema.keys() & {"enum", "const", "pattern"}:
        return False
    said = f"{schema.get('contentEncoding')} {schema.get('format')} {schema.get('description')}"
    # Outside a multipart form, binary data has no other way to travel.
    return schema.get("format") in ("byte", "binary") or bool(
        re.search(r"(?i)\bbase-?64\b(?![ -]url)", said)
    )


def _is_object(schema: Schema) -> bool:
    return schema.get("type") == "object" or bool(properties_of(schema))


def _fields_of(branches: list[Schema]) -> dict[str, Any]:
    versions: dict[str, list[Any]] = defaultdict(list)
    for branch in branches:
        for name, schema in properties_of(branch).items():
            versions[name].append(schema)
    required = [name for branch in branches for name in required_by(branch)]
    return {name: combined("allOf", versions[name] or [{}]) for name in [*versions, *required]}


def _without_null(schema: Schema) -> Schema:
    """Remove null from a parameter's schema, since no path, query or header can carry it."""
    schema = {key: value for key, value in schema.items() if not key.endswith("nullable")}
    for keyword, null in (("type", "null"), ("enum", None), ("anyOf", {"type": "null"})):
        if isinstance(schema.get(keyword), list):
            schema[keyword] = [item for item in schema[keyword] if item != null]
    return schema


def _items_and_alternatives(schema: Any) -> list[Any]:
    """Return a schema's `items` subschema and its `anyOf` alternatives."""
    return [schema.get("items"), *(schema.get("anyOf") or [])] if isinstance(schema, dict) else []


def _is_required(node: dict[str, Any]) -> bool:
    return node.get("required") in (True, "true", "yes")


def _schema_of(parameter: dict[str, Any]) -> Schema:
    holder = next(iter((parameter.get("content") or {}).values()), parameter)
    # In Swagger 2, the parameter is its own schema.
    schema = holder.get("schema", {k: v for k, v in holder.items() if k != "required"})
    return schema if isinstance(schema, dict) else {}


def _with_description(schema: Any, holder: dict[str, Any]) -> Schema:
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
    """Convert Swagger 2's body or form parameters to an OpenAPI 3 request body."""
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


def _choose_media_type(offered: dict[str, Any]) -> str | None:
    """Pick the best of a body's media types that can be sent, or None if none can."""
    for wanted in _PREFERRED_MEDIA_TYPES:
        for media_type in offered:
            if re.fullmatch(wanted, bare_type(media_type)):
                return media_type
    # YAML, XML and the like can be sent where the document describes them as a plain string.
    return next((media_type for media_type in offered if _is_string(offered[media_type])), None)


def _content_type(media_type: str, content: Any) -> str:
    """Return the Content-Type to send for a declared media type, which may be a wildcard.

    A JSON type keeps its parameters, since one can select an API version.
    """
    if "*" in media_type:
        is_text = media_type.startswith("text/") or _is_string(content)
        return "text/plain" if is_text and not is_json(media_type) else JSON
    if is_json(media_type):
        return re.sub(r"(?i);\s*charset=[^;]*", "", media_type).strip()
    return bare_type(media_type)


def _is_string(content: Any) -> bool:
    return ((content or {}).get("schema") or {}).get("type") == "string"
