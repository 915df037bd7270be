"""Messages as JSON, and Tracer's table of schemas against the SDKs' own descriptors."""

import subprocess

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.json_format import MessageToDict
from hypothesis import given
from hypothesis import strategies as st

from fuzz.targets import TARGETS
from tests.support import strategies
from tests.support.traffic import WRITABLE, step
from tracer import Request
from tracer.model import jsonio
from tracer.protocols.grpc import calls, messages
from tracer.protocols.grpc.schemas import UNKNOWN, Shape, method_at
from tracer.redaction.redactor import Redactor
from tracer.settings import Settings

DESCRIBE = """
import sys
from google.ai import generativelanguage_v1, generativelanguage_v1beta
from google.cloud import aiplatform_v1, aiplatform_v1beta1
from google.protobuf import descriptor_pb2
from xai_sdk.proto import chat_pb2
found, seen = descriptor_pb2.FileDescriptorSet(), set()
def add(file):
    if file.name not in seen:
        seen.add(file.name)
        [*map(add, file.dependencies)]
        found.file.add().ParseFromString(file.serialized_pb)
add(chat_pb2.DESCRIPTOR)
for api in generativelanguage_v1, generativelanguage_v1beta, aiplatform_v1, aiplatform_v1beta1:
    add(api.GenerateContentRequest.pb().DESCRIPTOR.file)
sys.stdout.buffer.write(found.SerializeToString())
"""
STUDIO, VERTEX = "google.ai.generativelanguage", "google.cloud.aiplatform"
OF_GOOGLE = {
    f"{VERTEX}.v1": "PredictionService",
    f"{VERTEX}.v1beta1": "PredictionService",
    f"{STUDIO}.v1": "GenerativeService",
    f"{STUDIO}.v1beta": "GenerativeService",
}
METHODS = {
    "/xai_api.Chat/GetCompletion": (
        "xai_api.GetCompletionsRequest",
        "xai_api.GetChatCompletionResponse",
    ),
    "/xai_api.Chat/GetCompletionChunk": (
        "xai_api.GetCompletionsRequest",
        "xai_api.GetChatCompletionChunk",
    ),
    **{
        f"/{api}.{service}/{stream}GenerateContent": (
            f"{api}.GenerateContentRequest",
            f"{api}.GenerateContentResponse",
        )
        for api, service in OF_GOOGLE.items()
        for stream in ("", "Stream")
    },
}
TYPES = {
    "text": [FieldDescriptor.TYPE_STRING],
    "bytes": [FieldDescriptor.TYPE_BYTES],
    "bool": [FieldDescriptor.TYPE_BOOL],
    "float": [FieldDescriptor.TYPE_FLOAT],
    "int": [FieldDescriptor.TYPE_INT32, FieldDescriptor.TYPE_INT64, FieldDescriptor.TYPE_ENUM],
}


@pytest.fixture(scope="module")
def pool(python):
    pool = descriptor_pool.DescriptorPool()
    described = subprocess.check_output([python, "-c", DESCRIBE])
    for file in descriptor_pb2.FileDescriptorSet.FromString(described).file:
        pool.Add(file)
    return pool


def absent(shape, descriptor, seen):
    """Checks each field that the SDK has, and yields those that it lacks."""
    if (id(shape), descriptor.full_name) in seen:
        return
    seen.add((id(shape), descriptor.full_name))
    for ours in shape.by_number.values():
        if (own := descriptor.fields_by_number.get(ours.number)) is None:
            yield id(shape), ours.name
            continue
        assert ours.name in (own.name, own.json_name) and own.is_repeated == bool(ours.many)
        own = own.message_type.fields_by_name["value"] if ours.many == "%" else own
        if isinstance(ours.type, Shape):
            yield from absent(ours.type, own.message_type, seen)
        elif isinstance(ours.type, dict):
            names = {value.number: value.name for value in own.enum_type.values}
            assert ours.type.items() <= names.items()
        elif ours.type in TYPES:
            assert own.type in TYPES[ours.type], own.full_name
        else:
            assert own.message_type.full_name == f"google.protobuf.{ours.type}"


@pytest.mark.slow
def test_the_table_agrees_with_the_sdks(pool):
    lacking = {}
    for path, names in METHODS.items():
        pairs = zip(method_at(path), map(pool.FindMessageTypeByName, names), strict=False)
        lacking[path.split("/")[1]] = {each for pair in pairs for each in absent(*pair, set())}
    # One version of Vertex AI has a few fields that the other lacks.
    of_vertex = [fields for service, fields in lacking.items() if VERTEX in service]
    assert not (lacking["xai_api.Chat"] or lacking[f"{STUDIO}.v1beta.GenerativeService"])
    assert not set.intersection(*of_vertex)


@pytest.mark.slow
@pytest.mark.parametrize("codec", [codec for codec in WRITABLE if codec.over_http])
@given(response=strategies.responses(), stream=st.booleans())
def test_the_sdks_classes_read_what_we_encode(pool, codec, response, stream):
    request = Request(model="m", stream=stream)
    path, body = codec.encode_request(request)
    own = message_factory.GetMessageClass(pool.FindMessageTypeByName(METHODS[path][1]))
    whole = [jsonio.dump_bytes(codec.encode_response(response))]
    lines = []
    for line in codec.encode_stream(response, request) if stream else whole:
        read = own.FromString(messages.to_bytes(jsonio.loads(line), method_at(path).answer))
        said = MessageToDict(read, preserving_proto_field_name=codec.name == "xai")
        lines.append(jsonio.dump_bytes(said) + b"\n")
    headers = [("content-type", "application/x-ndjson" if stream else "application/json")]
    again = step(
        body, b"".join(lines), f"https://llm.test{path}", response_headers=headers
    ).response
    assert (again.text, again.reasoning) == (response.text, response.reasoning)
    assert [(c.name, c.args) for c in again.tool_calls] == [
        (c.name, c.args) for c in response.tool_calls
    ]
    assert again.usage.output_tokens == response.usage.output_tokens


SCALARS = (
    st.integers(-(2**63), 2**63 - 1)
    | st.text()
    | st.builds(dict, fixed32=st.integers(0, 2**32 - 1))
    | st.builds(dict, double=st.floats())
)
MESSAGES = st.recursive(
    st.just({}),
    lambda inner: st.dictionaries(
        st.integers(1, 30).map(str),
        SCALARS | inner | st.lists(SCALARS | inner, min_size=2, max_size=3),
        max_size=4,
    ),
    max_leaves=8,
)


@given(MESSAGES)
def test_any_message_comes_back_from_its_json(message):
    data = messages.to_bytes(message)
    assert messages.to_bytes(jsonio.loads(jsonio.dump_bytes(messages.to_json(data)))) == data
    TARGETS["grpc"](calls.framed(message, UNKNOWN))


@given(st.binary(max_size=40))
def test_any_bytes_are_kept(data):
    TARGETS["grpc"](data)


def test_a_secret_that_is_read_over_grpc_is_masked():
    url = "https://secrets.test/google.cloud.secretmanager.v1.SecretManagerService/AccessSecretVersion"
    read = step({"1": "projects/a"}, {"1": "projects/a", "2": {"1": "open sesame"}}, url)
    assert (
        read.is_login and b"sesame" not in Redactor(Settings()).redact(read).exchange.response_body
    )


def test_a_secret_among_other_bytes_is_masked():
    redactor, data = Redactor(Settings()), b"\xff\xfecanary4f9a1c77e2d04b6b"
    redactor.note_variables({"SHOP_API_KEY": data[2:].decode()})
    said = messages.to_json(sent := b"\x0a%c%b" % (len(data), data))
    assert messages.to_bytes(said) == sent
    stored = redactor.redact(step(said, {}, "https://shop.test/shop.Orders/Raw")).call.body
    assert b"\xff\xfe[REDACTED" in messages.to_bytes(stored)
