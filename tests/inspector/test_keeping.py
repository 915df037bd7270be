"""A run that is kept as a test must pass as one, whatever else its agent called."""

import json
import re
import sys

import httpx
import pytest

from tests.inspector.test_acting import inspector
from tests.support.traffic import calls, chat, exchange, result, system, user, weather_loop
from tracer import Text, ToolCall

AGENT = """
import datetime, json, sys, urllib.request, uuid
import openai

def run(question):
    client = openai.OpenAI(api_key="test", max_retries=0)

    def ask(model, *messages, **more):
        return client.chat.completions.create(model=model, messages=messages, **more).choices[0]

    def helper(text):
        return ask("small", {"role": "user", "content": text}).message.content

    client.post("/moderations", body={"input": question}, cast_to=object)
    client.copy(base_url="https://vectors.test/v1").embeddings.create(model="e", input=question)
    helper(f"Classify: {question}")
    messages = [{"role": "system", "content": "Help."}, {"role": "user", "content": question}]
    tools = [{"type": "function", "function": {"name": "book"}}]
    while (said := ask("large", *messages, tools=tools).message).tool_calls:
        urllib.request.urlopen("https://hotel.test/book", question.encode()).read()
        helper("Write a slogan")
        now = datetime.datetime.now(datetime.UTC).isoformat()
        done = {"tool_call_id": said.tool_calls[0].id, "content": f"{uuid.uuid4()} at {now}"}
        messages += [said.to_dict(), {"role": "tool", **done}]
    client.post("/moderations", body={"input": said.content}, cast_to=object)
    helper(f"Give this a title: {said.content}")
    return said.content

if __name__ == "__main__":
    for question in sys.argv[1:]:
        run(question)
"""
QUESTIONS = [f"Please book me a quiet room in {city}" for city in ("Paris", "Lima", "Oslo")]


def brain(request):
    if not request.tools:
        return [Text(text="Fine")]
    if not (results := request.messages[-1].tool_results):
        return [ToolCall(id=f"call_{request.messages[1].text[-4:]}1", name="book", arguments="{}")]
    return [Text(text=f"Booked {results[0].text} with a view of {request.messages[1].text[-4:]}")]


@pytest.mark.slow
def test_the_pasted_test_passes_with_side_calls_and_a_quoted_id(project, provider, world, page):
    provider.brain = brain
    world.answers["hotel.test/book"] = lambda seen: (200, {}, {})
    vectors = {"object": "list", "data": [{"index": 0, "embedding": [0.5]}]}
    world.answers["vectors.test/v1/embeddings"] = lambda seen: (200, vectors, {})
    project.write("agent.py", AGENT)
    project.run("record", "--", sys.executable, "agent.py", *QUESTIONS)
    [(run,)] = project.sql("select id from runs where input = ?", QUESTIONS[1])
    with inspector(project) as url:
        page.goto(f"{url}/-/tracer/r{run}/recording")
        with page.expect_download() as started:
            page.get_by_role("link", name="Download").click()
        started.value.save_as(saved := project.db.with_name(started.value.suggested_filename))
    assert saved.read_text() == project("export", f"r{run}", "--format", "recording").stdout
    assert "Paris" not in saved.read_text() and "Oslo" not in saved.read_text()
    project.write("test_agent.py", pasted := page.locator("#pytest").text_content())
    provider.requests.clear()
    world.take()
    assert "1 passed" in project.pytest()
    assert 'assert "with a view of Lima" in answer' in pasted
    assert (provider.requests, world.take()) == ([], [])


def embedding(text):
    return exchange({"model": "e", "input": text}, url="https://llm.test/v1/embeddings")


def asked_in(tracer, question):
    """The last text of each request in the export of the run that `question` began."""
    [(run,)] = tracer.sql("select id from runs where input = ?", question)
    entries = json.loads(tracer("export", f"r{run}", "--format", "har").stdout)["log"]["entries"]
    bodies = [json.loads(entry["request"]["postData"]["text"]) for entry in entries]
    return [body.get("input") or body["messages"][-1]["content"] for body in bodies]


def test_runs_that_overlap_each_get_their_own_side_calls(tracer):
    def loop(question, call):
        asked, used = [system("Help."), user(question)], calls((call, "look", "{}"))
        return chat(asked, used), chat([*asked, used, result(call, call)], "Done")

    one, two = "Where is my parcel?", "Can I get a refund?"
    (a1, a2), (b1, b2) = loop(one, "call_parcel"), loop(two, "call_refund")
    tracer.load(embedding(two), embedding(one), a1, embedding("a rewritten query"), a2, b1, b2)
    assert asked_in(tracer, one) == [one, one, "a rewritten query", "call_parcel"]
    assert asked_in(tracer, two) == [two, two, "call_refund"]


def test_a_run_of_the_same_agent_or_of_a_stranger_is_no_helper(tracer):
    template = "Answer from these notes only.\nQuestion: {}"
    one, two = template.format("Where is my parcel?"), template.format("Where is my refund?")
    opening = system("You work for a shop.")
    tracer.load(
        chat([user("Tell a joke")], "No"),
        chat([opening, user(one)], "I do not know that."),
        chat([opening, user(two)], "I do not know that."),
    )
    [(question,)] = tracer.sql("select input from runs where id = 2")
    assert asked_in(tracer, question) == [one]


def test_each_run_has_a_name_of_its_own(tracer):
    prompts = [*QUESTIONS[:2], "What is 2+2", "What is 2-2", "Stop!", "stop", "你好", "再见"]
    tracer.load(*weather_loop())
    for number, prompt in enumerate(prompts):
        tracer.load(chat([user(prompt)], "Yes"), name=f"more{number}")
    with inspector(tracer) as url:
        pages = [httpx.get(f"{url}/-/tracer/r{n}/recording").text for n in range(1, 10)]
    names = [re.search(r"def test_(\w+)", text)[1] for text in pages]
    assert len(set(names)) == 9
    assert all(f"Download {name}.json" in text for name, text in zip(names, pages, strict=True))
    assert names[0] == "what_is_the_weather_in_paris" and "allow_unused" not in pages[0]
