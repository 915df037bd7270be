"""Runs are exported as OpenTelemetry spans under the GenAI conventions, with the `otlp` extra.

The spans are written without OpenTelemetry's SDK, which would sample, cut short or drop them as
the application's variables say.
"""

from tracer.errors import TracerError, needs_extra

try:
    import opentelemetry.proto  # noqa: F401
except ImportError:
    raise TracerError(needs_extra("OTLP", "otlp")) from None
