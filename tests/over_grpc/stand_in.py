"""xAI, Gemini and a shop as gRPC servers, made of the SDKs' own classes. It prints its ports."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from google.ai.generativelanguage_v1beta import types as studio
from google.cloud.aiplatform_v1 import types as vertex
from google.cloud.aiplatform_v1beta1 import types as vertex_beta
from google.protobuf import any_pb2
from google.protobuf.wrappers_pb2 import StringValue
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status
from xai_sdk.proto import chat_pb2


def xai(data, stream):
    request = chat_pb2.GetCompletionsRequest.FromString(data)
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "reasoning_tokens": 5}
    head = {"id": f"x{time.time_ns()}", "model": request.model, "usage": usage}
    if (last := request.messages[-1]).role == chat_pb2.ROLE_TOOL:
        said, reason = [{"content": "It is "}, {"content": last.content[0].text}], "REASON_STOP"
    else:
        function = {"name": "weather", "arguments": '{"city":"Paris"}'}
        call = {"id": "call_1", "type": 1, "function": function}
        said, reason = [{"reasoning_content": "Look."}, {"tool_calls": [call]}], "REASON_TOOL_CALLS"
    if stream:
        outputs = [{"delta": {"role": "ROLE_ASSISTANT", **each}} for each in said]
        outputs[-1]["finish_reason"] = reason
        return [chat_pb2.GetChatCompletionChunk(outputs=[each], **head) for each in outputs]
    whole = said[0] | said[1] | {"content": "".join(each.get("content", "") for each in said)}
    output = {"message": {"role": "ROLE_ASSISTANT", **whole}, "finish_reason": reason}
    return [chat_pb2.GetChatCompletionResponse(outputs=[output], **head)]


def gemini(types, data, stream):
    last = types.GenerateContentRequest.deserialize(data).contents[-1].parts[0]
    if last.function_response:
        parts = [{"text": "It is "}, {"text": next(iter(last.function_response.response.values()))}]
    else:
        call = {"name": "weather", "args": {"city": "Paris", "days": 2, "exact": True}}
        parts = [{"function_call": call, "thought_signature": b"\xff\x00signed"}]
    chunks = [{"content": {"role": "model", "parts": [part]}} for part in parts]
    chunks = chunks if stream else [{"content": {"role": "model", "parts": parts}}]
    chunks[-1] |= {"finish_reason": "STOP", "avg_logprobs": -0.25}
    usage = {"prompt_token_count": 100, "candidates_token_count": 15}
    made = (types.GenerateContentResponse(candidates=[c], usage_metadata=usage) for c in chunks)
    return map(types.GenerateContentResponse.pb, made)


def shop(name, requests, context):
    for number, data in enumerate(requests, 1):
        text = "garbage" if name == "Raw" else StringValue.FromString(data).value
        if text == "slow":
            time.sleep(3)
        if text == "packed":
            context.set_compression(grpc.Compression.Gzip)
            text *= 200
        if name == "List":
            yield StringValue(value="first")
        if text == "missing":
            (detail := any_pb2.Any()).Pack(error_details_pb2.ErrorInfo(reason="NO_ORDER"))
            status = status_pb2.Status(code=5, message="No such order: é", details=[detail])
            context.abort_with_status(rpc_status.to_status(status))
        if name != "Sum":
            yield b"\xff\xff" if name == "Raw" else StringValue(value=f"{number}: {text}")
    context.set_trailing_metadata([("shop-left", "3")])
    if name == "Sum":
        yield StringValue(value=f"{number} in all")


class Everything(grpc.GenericRpcHandler):
    def service(self, details):
        _, service, name = details.method.split("/")
        with Path("calls.jsonl").open("a") as calls:
            print(json.dumps([name, dict(details.invocation_metadata)]), file=calls)

        def answer(requests, context):
            if service == "xai_api.Chat":
                said = xai(next(requests), "Chunk" in name)
            elif service.startswith("google."):
                types = (
                    studio if ".ai." in service else vertex_beta if "beta" in service else vertex
                )
                said = gemini(types, next(requests), "Stream" in name)
            else:
                said = shop(name, requests, context)
            return (each if isinstance(each, bytes) else each.SerializeToString() for each in said)

        return grpc.stream_stream_rpc_method_handler(answer)


server = grpc.server(ThreadPoolExecutor(32), [Everything()])
pem = Path(sys.argv[1]).read_bytes()
secure = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([(pem, pem)]))
plain = server.add_insecure_port("127.0.0.1:0")
server.start()
print(f"ports {secure},{plain}", flush=True)
server.wait_for_termination()
