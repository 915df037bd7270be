import shlex
import sys
import threading
from contextlib import closing

import pyrage
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.commands import eventually
from tests.support.provider import Provider, Script
from tests.support.sessions import Served
from tests.support.traffic import NEW_YEAR, calls, chat, result, user, weather_loop
from tracer import decode
from tracer.formats.otlp.receiver import Receiver
from tracer.sessions.forwarder import Forwarder
from tracer.sessions.journal import Journal
from tracer.settings import Settings
from tracer.store.writer import SessionRow

APP = """
import json, os, urllib.request
body = json.dumps({"model": "gpt-4o", "messages": [{"role": "user", "content": "Hi"}]}).encode()
urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body).read()
"""


class Collector(Provider):
    def __init__(self):
        super().__init__()
        self.status, self.spans = 200, []

    def play(self, handler):
        if (status := self.status) == 200:
            request = ExportTraceServiceRequest.FromString(handler.body)
            self.spans += request.resource_spans[0].scope_spans[0].spans
        return Script(b"", status)

    @property
    def answers(self):
        runs = (span for span in self.spans if span.name.startswith("invoke_agent"))
        found = (item for span in runs for item in span.attributes)
        return [item.value.string_value for item in found if item.key == "output.value"]


@pytest.fixture
def collector():
    with Collector() as running:
        yield running


@pytest.fixture
def journal(tracer):
    with closing(Journal(tracer.db, Settings(), SessionRow(name="app")).open()) as opened:
        yield opened


@pytest.fixture
def forwarder(journal, collector, monkeypatch):
    quick = {"POLL": 0.01, "ANSWERED": 0, "LONGEST_PAUSE": 0.02}
    for name, seconds in quick.items():
        monkeypatch.setattr(f"tracer.sessions.forwarder.{name}_SECONDS", seconds)
    with closing(Forwarder(journal.db, Receiver(collector.url))) as running:
        running.follow(journal.row.uid)
        yield running


def save(journal, *exchanges):
    for exchange in exchanges:
        journal.save(decode(exchange))
    journal.flush()


def test_a_run_goes_once_when_it_ends_and_the_unfinished_go_last(journal, forwarder, collector):
    *loop, last = weather_loop()
    acting = chat([user("Look")], "Thought: I should.\nAction: search\nAction Input: herons")
    save(journal, *loop, acting, chat([user("Hi")], "Hello"))
    assert eventually(lambda: collector.answers) == ["Hello"]
    save(journal, last)
    eventually(lambda: len(collector.spans) == 8)
    assert collector.answers == ["Hello", "It is sunny in Paris."]
    assert forwarder.close() == [] and forwarder.runs_sent == 3
    assert len({span.span_id for span in collector.spans}) == len(collector.spans) == 10


def test_a_run_that_goes_on_sends_only_what_is_new(journal, forwarder, collector):
    named = {"request_headers": [("x-tracer-run", "one")]}
    for number, spans in enumerate((2, 3)):
        save(journal, chat([user(f"Part {number}")], "Done", **named))
        eventually(lambda spans=spans: len(collector.spans) >= spans)
    run, *steps = collector.spans
    assert [step.parent_span_id for step in steps] == [run.span_id] * 2


def test_a_sub_agent_goes_with_its_caller(journal, forwarder, collector):
    task = "Find out where grey herons nest in winter"
    asked, call = user("Plan a trip"), calls(("call_1", "delegate", f'{{"task": "{task}"}}'))
    save(journal, chat([asked], call), chat([user(task)], "In trees.", started_at=NEW_YEAR + 1))
    save(journal, chat([user("Hi")], "Hello", started_at=NEW_YEAR + 2))
    assert eventually(lambda: collector.answers) == ["Hello"]
    save(
        journal, chat([asked, call, result("call_1", "In trees.")], "Go.", started_at=NEW_YEAR + 3)
    )
    eventually(lambda: len(collector.spans) == 8)
    _, _, tool, sub_agent, *_ = trace = collector.spans[2:]
    assert sub_agent.parent_span_id == tool.span_id and len({s.trace_id for s in trace}) == 1


def test_a_receiver_that_comes_back_gets_all(journal, forwarder, collector, caplog):
    collector.status = 503
    save(journal, chat([user("One")], "1"), chat([user("Two")], "2"))
    eventually(lambda: len(collector.requests) > 2)
    collector.status = 200
    eventually(lambda: collector.answers == ["1", "2"])
    assert forwarder.close() == [] and caplog.text.count("status 503") == 1


def test_a_refused_run_holds_up_no_other(journal, forwarder, collector):
    collector.will(b"", status=413)
    save(journal, chat([user("One")], "1"), chat([user("Two")], "2"))
    assert eventually(lambda: collector.answers) == ["2"]
    assert forwarder.close() == ["s1"]


def test_a_silent_receiver_holds_up_no_step_and_no_exit(
    tracer, journal, forwarder, collector, monkeypatch
):
    monkeypatch.setattr("tracer.sessions.forwarder.PATIENCE_SECONDS", 0.05)
    collector.will([awake := threading.Event()])
    save(journal, chat([user("One")], "1"))
    eventually(lambda: collector.requests)
    save(journal, chat([user("Two")], "2"))
    assert forwarder.close() == ["s1"] and tracer.sql("select count(*) from runs") == [(2,)]
    awake.set()


def test_record_says_how_to_send_what_the_receiver_missed(tracer, provider, collector):
    tracer.env["OPENAI_BASE_URL"] = f"{provider.url}/v1"
    collector.status = 503
    app = tracer.write("app.py", APP)
    told = tracer.run("record", "--otlp", collector.url, "--", sys.executable, app).stderr
    assert "Recorded 1 exchange" in told
    collector.status = 200
    tracer(*shlex.split(told.split("To send them: tracer ")[1].splitlines()[0]))
    assert collector.answers == ["You said: Hi"]


def test_serve_forwards_what_goes_live(tracer, provider, collector):
    served = Served(tracer, provider, "--otlp", collector.url, "--otlp-history")
    served.run("a.json", "record", ["Hi"])
    assert eventually(lambda: collector.answers) == ["You said: Hi"]
    served.run("a.json", "update", ["Hi"])
    served.open("b.json", "record").say("Bye")
    served.server.stop()
    assert collector.answers == ["You said: Hi", "You said: Bye"]
    assert "Forwarded 2 runs" in served.server.output


@pytest.mark.parametrize("verb", ["record", "serve"])
def test_bad_flags_are_errors_at_the_start(tracer, verb):
    assert "http or https URL" in tracer(verb, "--otlp", "phoenix.test", code=1).stderr
    assert "goes with --otlp" in tracer(verb, "--otlp-history", code=2).stderr


@pytest.mark.slow
def test_an_encrypted_database_is_forwarded_too(tracer, provider, collector):
    tracer.write("tracer.toml", "encrypt = true")
    tracer.env["TRACER_KEY"] = str(pyrage.x25519.Identity.generate())
    tracer.env["OPENAI_BASE_URL"] = f"{provider.url}/v1"
    app = tracer.write("app.py", APP)
    told = tracer.run("record", "--otlp", collector.url, "--", sys.executable, app).stderr
    assert "Forwarded 1 run" in told and collector.answers == ["You said: Hi"]
