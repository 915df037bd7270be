"""Tracer holds a gRPC call as JSON, and this package turns the one form into the other.

So masking, matching, files and pages need know nothing of gRPC. A request is one JSON object. An
answer is one too, or JSON lines if it may stream, and a failure has the shape of Google's errors.
"""
