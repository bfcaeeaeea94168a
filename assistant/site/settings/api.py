"""The HTTP API."""

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "assistant.api.authentication.BearerAuthentication",
        "assistant.api.authentication.PageAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_RENDERER_CLASSES": ["assistant.api.formats.FastJSONRenderer"],
    "DEFAULT_PARSER_CLASSES": ["assistant.api.formats.StrictJSONParser"],
    "EXCEPTION_HANDLER": "assistant.api.refusals.explain",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
}

SPECTACULAR_SETTINGS = {
    "TITLE": "Toolcrib",
    "DESCRIPTION": "Turns are streamed as server-sent AG-UI events.",
    "VERSION": "0.2.0",
    "COMPONENT_SPLIT_REQUEST": True,
    "SERVE_INCLUDE_SCHEMA": False,
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
}
