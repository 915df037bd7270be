"""In a replay no client slips past Tracer, and Tracer lives beside other guards."""

import pytest

from tests.support.world import Listener

pytestmark = pytest.mark.slow

ESCAPES = """
import asyncio, contextlib, os, smtplib, socket, subprocess, sys
import grpc, pytest, uvloop

PORT, METHOD = int(os.environ["PORT"]), "/xai_api.Chat/GetCompletion"
CHANNEL = grpc.insecure_channel(f"127.0.0.1:{PORT}")
asyncio.set_event_loop(LOOP := asyncio.new_event_loop())
ASYNC_CHANNEL = grpc.aio.insecure_channel(f"127.0.0.1:{PORT}")

async def by_async_grpc():
    await ASYNC_CHANNEL.unary_unary(METHOD)(b"", timeout=1)

def child(script):
    subprocess.run([sys.executable, "-c", script], env={"PYTHONPATH": "."})

WAYS = {
    "grpc": lambda: CHANNEL.unary_unary(METHOD)(b"", timeout=1),
    "grpc_stream": lambda: list(CHANNEL.unary_stream(METHOD)(b"", timeout=1)),
    "grpc_async": lambda: LOOP.run_until_complete(by_async_grpc()),
    "smtp": lambda: smtplib.SMTP("mail.test", PORT),
    "asyncio": lambda: asyncio.run(asyncio.open_connection("mail.test", PORT)),
    "uvloop": lambda: uvloop.run(asyncio.open_connection("mail.test", PORT)),
    "child": lambda: child(f"import agent; agent.ask('Hi', 'http://127.0.0.1:{PORT}/v1')"),
    "childs_socket": lambda: child(f"import names, smtplib; smtplib.SMTP('mail.test', {PORT})"),
}

@pytest.mark.tracer
@pytest.mark.parametrize("way", WAYS)
def test_stopped(way):
    with contextlib.suppress(Exception):
        WAYS[way]()

@pytest.mark.tracer(ignore_host="mail.test")
def test_let_through():
    socket.getaddrinfo("other.test", 443)
    socket.create_connection(("mail.test", PORT)).close()
"""
# This stands for DNS, and is below any guard.
NAMES = """
import _socket
real = _socket.getaddrinfo
_socket.getaddrinfo = lambda host, *more: real("127.0.0.1", *more)
"""
GUARDED = """
import asyncio, os, socket
import httpx, openai, pytest, pytest_socket, requests
from agent import ask

BODY = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}

@pytest.fixture(scope="session")
def early():
    yield ask("early")
    ask("late")

@pytest.mark.tracer
def test_clients(early):
    assert openai.OpenAI().chat.completions.create(**BODY).choices
    assert asyncio.run(openai.AsyncOpenAI().chat.completions.create(**BODY)).choices
    assert requests.post(os.environ["HARD_CODED"] + "/chat/completions", json=BODY).ok
    with pytest.raises(RuntimeError, match="A test tried to use socket"), socket.socket() as own:
        own.connect(("127.0.0.1", 9))

@pytest.mark.enable_socket
def test_afterwards():
    assert socket.getaddrinfo("127.0.0.1", 9) and socket.socket.__module__ == "socket"
"""
LATE = """
import atexit, os, httpx, pytest

WEB = httpx.Client()
SPANS = "https://api.openai.com/v1/traces/ingest"
atexit.register(lambda: print("at exit:", WEB.post(SPANS).status_code))

@pytest.mark.tracer
def test_marked():
    WEB.post("https://pay.test/refunds")

def test_unmarked():
    assert WEB.post("https://sentry.test/api/1/envelope/").status_code == 200
    assert WEB.post(os.environ["HARD_CODED"] + "/traces/ingest").json()["path"]
"""
STRAY = """
import atexit, threading, httpx, pytest

def refund(when):
    try:
        httpx.post("https://pay.test/refunds")
    except PermissionError as error:
        print(when, error)

def once_the_run_is_over():
    threading.main_thread().join()
    refund("in a thread:")

atexit.register(refund, "at exit:")

@pytest.mark.tracer
def test_marked():
    threading.Thread(target=once_the_run_is_over).start()
"""


def test_what_a_replayed_test_left_running_calls_nobody(project, world):
    project.write("test_x.py", STRAY)
    assert "in a thread: Tracer: a call to pay.test came after" in project.pytest()
    assert len(world.take()) == 1
    assert "at exit: Tracer" in project.pytest("--tracer-offline") and not world.take()


def test_what_cannot_be_led_is_stopped_and_fails_its_test(project):
    project.write("names.py", NAMES)
    project.write("test_x.py", f"import names\n{ESCAPES}")
    with Listener() as far:
        project.env["PORT"] = str(far.port)
        said = project.pytest("--tb=short", code=1)
    assert "8 failed, 1 passed" in said and far.connections == 1
    assert "nothing is recorded in recordings/test_x/test_stopped[grpc_async].json" in said
    assert f"a call to mail.test:{far.port} by a socket of its own was stopped" in said
    assert f'To let it through: @pytest.mark.tracer(ignore_host="mail.test:{far.port}")' in said
    assert f"1 call other than GET went to mail.test:{far.port}" in said


@pytest.mark.parametrize("guard", [["--disable-socket"], ["--allow-hosts=127.0.0.2"]])
def test_beside_pytest_socket(project, provider, guard):
    project.write("test_x.py", GUARDED)
    project.env["OPENAI_API_KEY"] = "test"
    flags = "-p", "pytest_socket", "--allow-unix-socket", *guard
    project.pytest("--tracer-mode=update", *flags)
    project.pytest(*flags)
    assert len(provider.requests) == 5


def test_telemetry_after_a_replayed_test_is_held_back_too(project, world):
    project.write("test_x.py", LATE)
    assert "at exit: 200" in project.pytest("--tracer-mode=update") and len(world.take()) == 3
    assert "at exit: 204" in project.pytest() and not world.take()


@pytest.mark.parametrize("how", ["--tracer-block-network", "-otracer_block_network=true"])
def test_the_network_is_blocked_for_a_whole_suite(project, provider, how):
    own = f"urllib.request.build_opener().open('{provider.url}/page')"
    del project.env["OPENAI_BASE_URL"]
    tests = f"def test_a(tracer_recording): {own}\ndef test_b(): {own}"
    project.write("test_x.py", f"import urllib.request\n{tests}")
    project.pytest()
    said = project.pytest(how, code=1)
    assert "2 failed" in said and "the network is blocked" in said and len(provider.requests) == 2
