"""The real SDKs of gRPC, recorded against a stand-in and replayed with it gone."""

import json

import pytest

from tests.support.provider import closed_port

pytestmark = pytest.mark.slow

SUNNY = "It is sunny"
TEST = """
import agents, pytest

@pytest.mark.tracer
def test_weather(tracer_recording):
    assert set(agents.run()) == {"It is sunny"}
    assert tracer_recording.tool_calls[0].args["city"] == "Paris"
"""


@pytest.mark.parametrize("sdk", ["xai", "vertex", "langchain", "studio"])
def test_a_tool_loop(tracer, python, stand_in, sdk):
    tracer.env["SDK"], command = sdk, ("--", python, "agents.py")
    said = tracer.run("record", "-o", "a.json", *command).stdout
    assert set(said.splitlines()) == {SUNNY}
    assert all("canary" in str(metadata) for _, metadata in stand_in.calls())
    assert not any("tracer" in str(metadata) for _, metadata in stand_in.calls())
    stand_in.process.kill()
    steps = tracer.exported()
    assert {step["status"] for step in steps} == {"complete"}
    assert len({step["run_id"] for step in steps}) * 2 == len(steps) >= 4
    assert tracer.sql("select distinct input_tokens, output_tokens, cost > 0 from exchanges") == [
        (100, 15, 1)
    ]
    lines = tracer.sql("select code from exchanges")
    assert all((code or "").startswith("agents.py:") for (code,) in lines), lines
    written = (tracer.folder / "a.json").read_text()
    assert json.loads(written)["steps"][1]["answer"]["text"] == SUNNY
    assert "Weather in Paris?" in written and "canary" not in written
    assert tracer.run("replay", "a.json", *command).stdout == said
    tracer.env["PROMPT"] = "Weather in Rome?"
    missed = tracer.run("replay", "a.json", *command, code=1).stderr
    assert missed.count("+ Weather in Rome?") >= 2 and "differs from a.json" in missed


def test_under_pytest_with_a_channel_from_before_the_test(tracer, python, stand_in):
    tracer.env["SDK"] = "xai"
    tracer.write("test_it.py", TEST)
    tracer.run("-m", "pytest", "--tracer-mode=update", program=[python])
    stand_in.process.kill()
    tracer.run("-m", "pytest", program=[python])
    tracer.env["PROMPT"] = "Weather in Rome?"
    assert "+ Weather in Rome?" in tracer.run("-m", "pytest", program=[python], code=1).stdout


@pytest.mark.parametrize("sdk", ["xai", "studio"])
def test_faults_and_edited_answers(tracer, python, stand_in, sdk):
    tracer.env["SDK"], command = sdk, ("--", python, "agents.py")
    tracer.run("record", "-o", "a.json", *command)
    for fault, status in (("2:429", "ResourceExhausted"), ("4:error:1", "The stream failed")):
        said = tracer.run("replay", "a.json", "--fault", fault, *command, code=1).stderr
        assert status.lower() in said.replace("_", "").lower()
    recording = json.loads((tracer.folder / "a.json").read_text())
    for step in recording["steps"][1::2]:
        step["answer"]["text"] = "It rains today"
    tracer.write("a.json", json.dumps(recording))
    assert set(tracer.run("replay", "a.json", *command).stdout.splitlines()) == {"It rains today"}
    live = tracer.run("replay", "new.json", "--update", "--fault", "1:429", *command, code=1).stderr
    assert "injected by Tracer" in live


def test_a_service_with_no_schema(tracer, python, stand_in):
    command = "--", python, "shop.py"
    said = tracer.run("record", "-o", "a.json", "--expect-errors", *command).stdout
    assert said.splitlines() == [
        "1: Order seven of mine {'shop-left': '3'}",
        "1203",
        "('NOT_FOUND', 'No such order: é', True)",
        "first ('NOT_FOUND', 'No such order: é', True)",
        "DEADLINE_EXCEEDED",
        r"b'\xff\xff'",
        "3 in all",
        "['1: Hi', '2: Bye', ([], {'shop-left': '3'})]",
    ]
    stand_in.process.kill()
    written = (tracer.folder / "a.json").read_text()
    assert "Order seven" in written and "canary" not in written
    assert tracer.run("replay", "a.json", *command).stdout == said
    tracer.env["REPLY"] = "Stay"
    assert "message 2 of" in tracer.run("replay", "a.json", *command, code=1).stdout
    tracer.env["ORDER"] = "eight"
    missed = tracer.run("replay", "a.json", *command, code=1).stderr
    assert '- {"1":"Order seven' in missed and '+ {"1":"Order eight' in missed


PLAIN = """
import grpc, queue, sys
from google.protobuf.wrappers_pb2 import StringValue as Text
channel = grpc.insecure_channel(sys.argv[1])
how = Text.SerializeToString, Text.FromString
try:
    print(channel.unary_unary("/shop.Orders/Get", *how)(Text(value="one")).value)
    said = queue.Queue()
    answers = channel.stream_stream("/shop.Orders/Chat", *how)(iter(said.get, None))
    for text in "ab":
        said.put(Text(value=text))
        print(next(answers).value)
    said.put(None)
    print([*answers])
except grpc.RpcError as error:
    print(error.code().name)
"""


@pytest.mark.parametrize("way", ["gateway", "proxy"])
def test_a_client_that_is_not_diverted(tracer, python, stand_in, way):
    def run(server):
        address = server.url.removeprefix("http://")
        tracer.env["grpc_proxy"] = server.url if way == "proxy" else ""
        return tracer.run("-c", PLAIN, far if way == "proxy" else address, program=[python]).stdout

    far = f"127.0.0.1:{stand_in.plain}"
    del tracer.env["HTTPS_PROXY"]
    recorder = tracer.serve("record", "--upstream", f"http://{far}", "-o", "a.json")
    assert run(recorder) == "1: one\n1: a\n2: b\n[]\n"
    recorder.stop()
    stand_in.process.kill()
    more = ["--proxy"] if way == "proxy" else []
    assert run(tracer.serve("replay", "a.json", *more)) == "1: one\n1: a\n2: b\n[]\n"


def test_a_server_that_is_down_is_unavailable(tracer, python):
    far = f"127.0.0.1:{closed_port()}"
    command = "--include-host", far, "--", python, "-c", PLAIN, far
    assert tracer.run("record", *command).stdout == "UNAVAILABLE\n"
    assert tracer.run("replay", "last", *command).stdout == "UNAVAILABLE\n"


GIVING_UP = """
import grpc, pytest, time
from google.protobuf.wrappers_pb2 import StringValue as Text
channel = grpc.secure_channel("shop.test", grpc.ssl_channel_credentials())
get = channel.unary_unary("/shop.Orders/Get", Text.SerializeToString, Text.FromString)

@pytest.mark.tracer(expect_errors=True)
def test_it():
    grpc.channel_ready_future(channel).result(20)
    assert get(Text(value="one")).value == "1: one"
    slow = get.future(Text(value="slow"))
    time.sleep(1)
    assert not slow.done()
    channel.close()
    assert slow.code() == grpc.StatusCode.CANCELLED
    with pytest.raises(ValueError):
        get(Text(value="late"))
"""


def test_a_channel_is_awaited_and_closed_in_the_middle_of_a_call(tracer, python, stand_in):
    tracer.write("test_it.py", GIVING_UP)
    tracer.run("-m", "pytest", "--tracer-mode=update", program=[python])
    stand_in.process.kill()
    tracer.run("-m", "pytest", program=[python])
