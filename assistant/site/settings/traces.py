"""Validates the `OTEL_*` variables, since OpenTelemetry's SDK silently ignores a bad one."""

import os
import re
from importlib.metadata import entry_points

from django.core.exceptions import ImproperlyConfigured

from assistant.site.environment import env, refusal

_SAMPLERS = ("always_on", "always_off", "traceidratio")
_HEADER = re.compile(r"\s*([\w.-]+\s*=[ !#-+\--:<-\[\]-~]*)?")


def _otlp(name: str) -> str:
    """The name of the OTLP variable to read: the one for traces if set, else the general one."""
    own = f"OTEL_EXPORTER_OTLP_TRACES_{name}"
    return own if env.str(own, "") else f"OTEL_EXPORTER_OTLP_{name}"


def _is_installed(group: str, name: str) -> bool:
    return bool(entry_points(group=f"opentelemetry_{group}", name=name))


def _exporter() -> str:
    if env.bool("OTEL_SDK_DISABLED", False):
        return ""
    default = "otlp" if env.str(_otlp("ENDPOINT"), "") else "none"
    kind = env.choice("OTEL_TRACES_EXPORTER", ("otlp", "console", "none"), default)
    if kind == "none":
        return ""
    _check_sampling_and_batching()
    return _otlp_exporter() if kind == "otlp" else kind


def _otlp_exporter() -> str:
    env.address(_otlp("ENDPOINT"), "http", "https")
    env.choice(_otlp("COMPRESSION"), ("none", "gzip", "deflate"), "none")
    env.float(_otlp("TIMEOUT"), 0)
    if not all(map(_HEADER.fullmatch, env.str(_otlp("HEADERS"), "").split(","))):
        raise ImproperlyConfigured(  # It is not quoted, since it usually holds a key.
            f"{_otlp('HEADERS')} must look like name=value,name=value, with any special "
            "characters in a value percent-encoded."
        )
    for name in map(_otlp, ("CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY")):
        if env.str(name, "") and not os.access(os.environ[name], os.R_OK):
            raise refusal(name, "a file that can be read")
    if env.choice(_otlp("PROTOCOL"), ("http/protobuf", "grpc"), "http/protobuf") != "grpc":
        return "otlp_proto_http"
    if not _is_installed("traces_exporter", "otlp_proto_grpc"):
        raise ImproperlyConfigured(
            f"{_otlp('PROTOCOL')} is 'grpc'. Install opentelemetry-exporter-otlp-proto-grpc, or "
            "set it to http/protobuf and use the collector's HTTP port, usually 4318."
        )
    return "otlp_proto_grpc"


def _check_sampling_and_batching() -> None:
    samplers = (*_SAMPLERS, *(f"parentbased_{name}" for name in _SAMPLERS))
    is_ratio = env.choice("OTEL_TRACES_SAMPLER", samplers, "always_on").endswith("ratio")
    if is_ratio and env.float("OTEL_TRACES_SAMPLER_ARG", 1) > 1:
        raise refusal("OTEL_TRACES_SAMPLER_ARG", "a number from 0 to 1")
    env.int("OTEL_BSP_SCHEDULE_DELAY", 0)
    if (
        not 0
        < env.int("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 512)
        <= env.int("OTEL_BSP_MAX_QUEUE_SIZE", 2048)
    ):
        raise ImproperlyConfigured(
            "OTEL_BSP_MAX_EXPORT_BATCH_SIZE (512 if unset) must be from 1 to "
            "OTEL_BSP_MAX_QUEUE_SIZE (2048 if unset)."
        )


# Even without tracing: the MCP SDK can't be imported while this names one that is missing.
for _name in env.list("OTEL_PROPAGATORS", default=[]):
    if _name.strip() != "none" and not _is_installed("propagator", _name.strip()):
        raise refusal("OTEL_PROPAGATORS", "tracecontext, none, or propagators that are installed")

# The entry point of the exporter that spans go to. Empty if there is no tracing.
TRACES_EXPORTER = _exporter()
