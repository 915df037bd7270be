"""This codec reads and writes Amazon Bedrock's Converse API."""

from tracer.model.messages import Request
from tracer.protocols.bedrock_converse import decode, encode
from tracer.protocols.codec import Call, Codec
from tracer.protocols.parts.options import Spelling
from tracer.protocols.wire import eventstream


class BedrockConverse(Codec):
    name = "bedrock-converse"
    ignored_parameters = frozenset({"requestMetadata"})
    defaults = frozenset(
        {
            "toolConfig.toolChoice.auto={}",
            "inferenceConfig.stopSequences=[]",
            "additionalModelRequestFields={}",
            "performanceConfig.latency=standard",
        }
    )
    last_frame_marks = (b'"usage"', b'"metrics"', b'essage"')
    spellings = (
        Spelling("temperature", "inferenceConfig.temperature"),
        Spelling("top_p", "inferenceConfig.topP"),
        Spelling("max_tokens", "inferenceConfig.maxTokens"),
        Spelling("stop", "inferenceConfig.stopSequences"),
        Spelling("must_call", "toolConfig.toolChoice.any", {}),
        Spelling("forced_tool", "toolConfig.toolChoice.tool.name"),
        Spelling(
            "output_schema",
            "outputConfig.textFormat.structure.jsonSchema.schema",
            beside={"outputConfig.textFormat.type": "json_schema"},
            as_text=True,
        ),
    )

    decode_request = staticmethod(decode.request)
    decode_body = staticmethod(decode.body)
    stream_decoder = staticmethod(decode.Stream)
    encode_request = staticmethod(encode.request)
    encode_response = staticmethod(encode.response)
    encode_stream = staticmethod(encode.stream)
    encode_error = staticmethod(encode.error)

    def recognises(self, call: Call) -> bool:
        asks = call.posts(("/converse", "/converse-stream"), "messages", "promptVariables")
        return asks and "/model/" in call.path

    def stream_content_type(self, request: Request) -> str:
        return eventstream.CONTENT_TYPE
