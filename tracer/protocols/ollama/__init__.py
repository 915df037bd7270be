"""These codecs read and write Ollama's own API."""

from collections.abc import Iterator

from tracer.model.jsonio import JsonObject
from tracer.model.messages import Error, Request, Response
from tracer.protocols.codec import Call, Codec
from tracer.protocols.ollama import decode, encode
from tracer.protocols.parts.options import Spelling
from tracer.protocols.wire.frames import json_line


class Ollama(Codec):
    name = "ollama"
    ignored_parameters = frozenset({"keep_alive"})
    defaults = frozenset({"options.stop=[]", "raw=false"})
    last_frame_marks = (b"true", b'"error"')
    spellings = (
        Spelling("temperature", "options.temperature"),
        Spelling("top_p", "options.top_p"),
        Spelling("max_tokens", "options.num_predict"),
        Spelling("stop", "options.stop"),
        Spelling("json_output", "format", "json"),
        Spelling("output_schema", "format"),
    )

    decode_request = staticmethod(decode.request)
    decode_body = staticmethod(decode.body)
    stream_decoder = staticmethod(decode.Stream)

    def recognises(self, call: Call) -> bool:
        # Many web applications have an /api/chat of their own, but name no model in it.
        return call.posts("/api/chat", "messages") and "model" in call.body

    def ignored_in(self, request: Request) -> frozenset[str]:
        """Ignore nothing if there is no prompt: `keep_alive` then loads or unloads the model."""
        return self.ignored_parameters if any(m.parts for m in request.messages) else frozenset()

    def _shaped(self, line: JsonObject) -> JsonObject:
        return line

    def encode_request(self, request: Request) -> tuple[str, JsonObject]:
        return "/api/chat", encode.request(request)

    def encode_response(self, response: Response) -> JsonObject:
        return self._shaped(encode.response(response))

    def encode_stream(self, response: Response, request: Request) -> Iterator[bytes]:
        return (json_line(self._shaped(line)) for line in encode.lines(response))

    def stream_content_type(self, request: Request) -> str:
        return "application/x-ndjson"

    def encode_error(self, status: int, error: Error) -> JsonObject:
        return {"error": error.message}


class OllamaGenerate(Ollama):
    """A call to generate has one prompt, and an answer whose fields stand at the top level."""

    operation = "generate"

    def recognises(self, call: Call) -> bool:
        return call.posts("/api/generate", "model")

    def _shaped(self, line: JsonObject) -> JsonObject:
        if said := line.pop("message", None):
            line |= {"response": said["content"]} | {k: said[k] for k in said.keys() & {"thinking"}}
        return line

    def encode_request(self, request: Request) -> tuple[str, JsonObject]:
        body = encode.request(request)
        for message in body.pop("messages"):
            body["system" if message["role"] == "system" else "prompt"] = message["content"]
            body |= {key: message[key] for key in message.keys() & {"images"}}
        return "/api/generate", body
