import pytest

from tests.support import corpus
from tests.support.sockets import got, sent, socket_of
from tracer import decode
from tracer.formats.files import read_file
from tracer.protocols.steps.turns import turns_of
from tracer.protocols.wire.sockets import SocketMessage
from tracer.settings import Settings
from tracer.store.store import runs_in

PATH = "/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent"
SOUND = {"mimeType": "audio/pcm", "data": "AAAA"}
SETUP = {"model": "models/live", "systemInstruction": {"parts": [{"text": "Be brief."}]}}
SPEAKING = sent({"realtime_input": {"audio": SOUND}})


def content(**fields):
    return got({"serverContent": fields}, "b")


def ask(text):
    return sent({"realtimeInput": {"text": text}})


def heard(text):
    return content(inputTranscription={"text": text})


def says(text):
    return content(outputTranscription={"text": text})


def calls(name):
    return got({"toolCall": {"functionCalls": [{"id": name, "name": name, "args": {}}]}})


VOICE, DONE = content(modelTurn={"parts": [{"inlineData": SOUND}]}), content(turnComplete=True)


def live(*messages, **more):
    return socket_of(PATH, sent({"setup": SETUP}), got({"setupComplete": {}}), *messages, **more)


def test_speech_reads_as_its_transcript_whether_that_comes_early_or_late():
    socket = live(
        *(SPEAKING, heard("What "), heard("time?"), VOICE, says("No"), VOICE, says("on."), DONE),
        *(SPEAKING, VOICE, heard("Sure?"), says("Ye"), content(interrupted=True), DONE),
        *(SPEAKING, VOICE, VOICE, DONE),
    )
    runs = runs_in([socket], "test", Settings())
    assert [(run.input, run.text, run.steps[0].finish_reason) for run in runs] == [
        ("What time?", "Noon.", "stop"),
        ("Sure?", "Ye", "other"),
        (None, "", "stop"),
    ]
    assert [part.kind for part in runs[2].steps[0].answer.parts] == ["audio"]
    assert len({run.thread_id for run in runs}) == 1 and runs[0].model == "live"


@pytest.mark.parametrize("between", [[], [DONE]])
def test_calls_and_their_results_are_steps_of_one_run(between):
    results = [{"id": name, "name": name, "response": {"output": name * 2}} for name in "ab"]
    counted = got({"usageMetadata": {"promptTokenCount": 9, "responseTokenCount": 2}})
    socket = live(
        *(ask("Both?"), calls("a"), calls("b"), *between),
        *(sent({"toolResponse": {"functionResponses": results}}), says("Done."), DONE, counted),
        ending="cancelled",
    )
    [run] = runs_in([socket], "test", Settings())
    assert [(use.name, use.result) for use in run.tool_calls] == [("a", "aa"), ("b", "bb")]
    assert [step.finish_reason for step in run.steps] == ["tool_calls", "stop"]
    assert (run.text, run.input_tokens, run.output_tokens) == ("Done.", 9, 2)
    assert socket.status == "complete"


def test_a_close_with_an_error_fails_the_turn():
    [turn] = turns_of(live(ask("Hello?"), SocketMessage(False, "c", b"1011 Out of quota.")))
    assert (turn.status, turn.error.message, turn.error.code) == ("failed", "Out of quota.", 1011)


@corpus.needs_corpus
def test_real_sessions():
    exchanges = [each for path in corpus.files("websocket") for each in read_file(path)]
    sockets = [decode(each) for each in exchanges if "BidiGenerate" in each.url]
    runs = [run for socket in sockets for run in runs_in([socket], "test", Settings())]
    assert [(run.tool_chain, run.text[:22], run.findings) for run in runs] == [
        (["queue_followup"], "FIRST RESPONSE COMPLET", []),
        ([], "QUEUED MARKER RECEIVED", []),
        (["record_reading"], "I have recorded a read", []),
    ]
    assert (runs[0].input_tokens, runs[0].output_tokens) == (1185, 51)


def test_reindex_finds_the_turns_of_a_socket_that_was_stored_without_them(tracer, monkeypatch):
    with monkeypatch.context() as before:
        before.setattr("tracer.store.writer.turns_of", lambda *_: [])
        tracer.load(live(ask("Hello?"), says("Hi."), DONE).exchange)
    assert tracer.sql("select input from runs") == []
    for _ in range(2):
        tracer("reindex")
        assert tracer.sql("select input, steps from runs") == [("Hello?", 1)]
