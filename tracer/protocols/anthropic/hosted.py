"""Claude on Bedrock and on Vertex takes the same messages, with the model named in the path."""

from collections.abc import Iterator

from tracer.model.canonical import without
from tracer.model.jsonio import JsonObject
from tracer.model.messages import Request, Response
from tracer.protocols.anthropic import Anthropic, decode, encode
from tracer.protocols.bedrock_converse import decode as bedrock_decode
from tracer.protocols.bedrock_converse import encode as bedrock_encode
from tracer.protocols.codec import Call
from tracer.protocols.wire import eventstream

_BEDROCK = "bedrock-2023-05-31"
_VERTEX = "vertex-2023-10-16"


def _body(request: Request, version: str) -> JsonObject:
    body = encode.request(request)[1]
    body.pop("model", None)
    return {"anthropic_version": version, **body}


def _request(call: Call, **from_the_path: object) -> Request:
    request = decode.request(call)
    parameters = without(
        request.parameters, [f"anthropic_version={v}" for v in (_BEDROCK, _VERTEX)]
    )
    parameters |= {"model": request.model} if request.model else {}
    return request.replace(parameters=parameters, **from_the_path)


class AnthropicOnBedrock(Anthropic):
    last_frame_marks = (*Anthropic.last_frame_marks, b'essage"')
    overloaded_status = 503
    encode_error = staticmethod(bedrock_encode.error)

    def recognises(self, call: Call) -> bool:
        invokes = call.posts(("/invoke", "/invoke-with-response-stream"), "messages")
        return invokes and ("anthropic_version" in call.body or "anthropic." in call.path)

    def decode_request(self, call: Call) -> Request:
        model, stream = bedrock_decode.model_in(call.path), call.path.endswith("-stream")
        return _request(call, model=model, stream=stream)

    def encode_request(self, request: Request) -> tuple[str, JsonObject]:
        action = "invoke-with-response-stream" if request.stream else "invoke"
        body = _body(request.replace(stream=False), _BEDROCK)
        return f"{bedrock_encode.model_path(request)}/{action}", body

    def encode_stream(self, response: Response, request: Request) -> Iterator[bytes]:
        for event in encode.events(response):
            if event["type"] == "error":
                yield eventstream.exception(event["error"]["message"])
            else:
                yield eventstream.event("chunk", event)

    def stream_content_type(self, request: Request) -> str:
        return eventstream.CONTENT_TYPE


class AnthropicOnVertex(Anthropic):
    def recognises(self, call: Call) -> bool:
        predicts = call.posts((":rawPredict", ":streamRawPredict"), "anthropic_version")
        return predicts and "messages" in call.body and "count-tokens" not in call.path

    def decode_request(self, call: Call) -> Request:
        return _request(call, model=call.path.rpartition("/")[2].rpartition(":")[0])

    def encode_request(self, request: Request) -> tuple[str, JsonObject]:
        action = "streamRawPredict" if request.stream else "rawPredict"
        path = f"/v1/publishers/anthropic/models/{request.model}:{action}"
        return path, _body(request, _VERTEX)
