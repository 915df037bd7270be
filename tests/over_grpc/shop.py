"""A client of a service whose schema Tracer does not know. It prints all that it sees."""

import os
import queue
import uuid

import grpc
from google.protobuf.struct_pb2 import Struct
from google.protobuf.wrappers_pb2 import StringValue
from grpc_status import rpc_status

channel = grpc.secure_channel("shop.test", grpc.ssl_channel_credentials())
TEXTS = StringValue.SerializeToString, StringValue.FromString
ORDER = os.environ.get("ORDER", "seven")
get = channel.unary_unary("/shop.Orders/Get", *TEXTS)


def outcome(call):
    try:
        return call()
    except grpc.RpcError as error:
        status = rpc_status.from_call(error)
        return error.code().name, error.details(), status and b"NO_ORDER" in status.details[0].value


def chat():
    said = queue.Queue()
    answers = channel.stream_stream("/shop.Orders/Chat", *TEXTS)(iter(said.get, None))
    for text in ("Hi", os.environ.get("REPLY", "Bye")):
        said.put(StringValue(value=text))
        yield next(answers).value
    said.put(None)
    yield [*answers], dict(answers.trailing_metadata())


fresh = str(uuid.uuid4())
login = [("authorization", "Bearer canary-4f9a1c77e2d04b6b")]
answer, call = get.with_call(StringValue(value=f"Order {ORDER} of {fresh}"), metadata=login)
print(answer.value.replace(fresh, "mine"), dict(call.trailing_metadata()))
print(len(get(StringValue(value="packed"), compression=grpc.Compression.Gzip).value))
print(outcome(lambda: get(StringValue(value="missing"))))
listed = channel.unary_stream("/shop.Orders/List", *TEXTS)(StringValue(value="missing"))
print(next(listed).value, outcome(lambda: next(listed)))
print(outcome(lambda: get(StringValue(value="slow"), timeout=1))[0])
print(channel.unary_unary("/shop.Orders/Raw")(b"\xff\xff\xff"))
(fields := Struct()).update({name: name for name in "abcdefg"} | {"api_key": "canary4f9a1c77e2d0"})
channel.unary_unary("/shop.Orders/Raw", Struct.SerializeToString)(fields)
several = (StringValue(value=text) for text in "abc")
print(channel.stream_unary("/shop.Orders/Sum", *TEXTS)(several).value)
print(outcome(lambda: [*chat()]))
