"""tracer-client, packed and installed outside the checkout, in the real runners."""

import hashlib
import itertools
import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest

from tests.support import documents
from tests.support.commands import ROOT, TRACER, eventually
from tests.support.documents import OPTION_NAMES
from tests.support.provider import Provider
from tests.support.world import Listener
from tracer import Text

PACKAGE = ROOT / "clients" / "node"
HELLO = {
    "request": {
        "url": "https://provider.test/v1/chat/completions",
        "body": {"model": "m", "messages": [{"role": "user", "content": "Hi"}]},
    },
    "answer": {"text": "Hello."},
}
VITEST = ["node_modules/vitest/vitest.mjs", "run", "--maxWorkers=2", "--reporter=junit"]
JEST = ["node_modules/jest/bin/jest.js", "--json", "--no-watchman", "--no-cache"]
# On a busy machine, a test that loads an SDK needs more than the usual five seconds.
VITEST.append("--testTimeout=60000")
JEST.append("--testTimeout=60000")
NODE = ["--test", "--test-reporter=junit"]
IMPORTS = {
    "vitest.mjs": 'import { test } from "vitest"; import { recorded } from "tracer-client";'
    'import { note } from "%s/cases.cjs";',
    "jest.cjs": 'const { recorded } = require("tracer-client");'
    'const { note } = require("%s/cases.cjs");',
    "node.mjs": 'import { test } from "node:test"; import { recorded } from "tracer-client";'
    'import { note } from "%s/cases.cjs";',
}
MISS = r"step 1 of 1 differs.*New.*TRACER_MODE=update"
FAIL_IN_REPLAY = {
    "swallowed": MISS,
    "own_error": f"my own words.*{MISS}",
    "unused": r"never requested.*recorded\(\{ allow_unused: true",
    "own_dispatcher": "its own undici dispatcher",
    "bad_option": "repaet",
}


@pytest.fixture(scope="session")
def installed(tool, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    if not (PACKAGE / "node_modules").exists():
        tool("npm")
        pytest.fail("run `npm install` in clients/node, as `make test` does")
    (folder / "package.json").write_text("{}")

    def npm(*args):
        command = [tool("npm"), *args, "--offline", "--silent", "--cache", folder / "cache"]
        return subprocess.check_output(command, cwd=folder, text=True).strip()

    npm("install", "--no-audit", f"./{npm('pack', PACKAGE)}")
    assert [each.name for each in folder.glob("node_modules/[!.]*")] == ["tracer-client"]
    return folder / "node_modules" / "tracer-client"


class Project:
    def __init__(self, tracer, node):
        self.tracer, self.folder, self.node = tracer, tracer.folder, node

    def run(self, *args, code=1, **env):
        """Gives each failed test's message by its title."""
        before = self.tracer.env
        self.tracer.env = before | env
        self.result = result = self.tracer.run(*args, program=[self.node], code=code)
        self.tracer.env = before
        if args[0] == JEST[0]:
            files = json.loads(result.stdout)["testResults"]
            assert all(file["assertionResults"] for file in files), result.stderr
            tests = [test for file in files for test in file["assertionResults"]]
            return {t["title"]: t["failureMessages"][0] for t in tests if t["failureMessages"]}
        report = ElementTree.fromstring(result.stdout[result.stdout.index("<?xml") :])
        return {
            case.get("name"): "".join(case.itertext())
            for case in report.iter("testcase")
            if case.find("failure") is not None
        }

    def take_answers(self):
        lines = (log := self.folder / "answers.jsonl").read_text().splitlines()
        log.unlink()
        return dict(map(json.loads, lines))

    def write_test(self, name, text='test("same", recorded((recording) => note(recording)));'):
        imports = IMPORTS[name.partition(".")[2]] % self.folder
        return self.tracer.write(name, f"{imports}\n{text}")

    def servers(self):
        log = self.folder / "servers.log"
        return [int(pid) for pid in log.read_text().split()] if log.exists() else []

    def wait_for_the_servers_to_end(self):
        def ended(pid):
            try:
                return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
            except psutil.NoSuchProcess:
                return True

        eventually(lambda: all(map(ended, self.servers())))


@pytest.fixture
def project(tracer, tool, installed, provider):
    shutil.copytree(Path(__file__).with_name("node"), tracer.folder, dirs_exist_ok=True)
    shutil.copytree(installed, tracer.folder / "node_modules" / "tracer-client")
    for each in (PACKAGE / "node_modules").glob("[!.]*"):
        (tracer.folder / "node_modules" / each.name).symlink_to(each)
    jest = {"testMatch": ["**/*.jest.cjs"], "transform": {}, "cacheDirectory": "tmp"}
    tracer.write("package.json", json.dumps({"jest": jest}))
    tracer.write("vitest.config.mjs", 'export default { test: { include: ["**/*.vitest.mjs"] } }')
    tracer.write("recordings/hello.json", json.dumps({"version": 1, "steps": [HELLO]}))
    python = ROOT / "recordings" / "test_weather" / "test_openai.json"
    tracer.write("recordings/python.json", python.read_bytes())
    script = tracer.write("log it.sh", f'echo $$ >> servers.log; exec {shlex.quote(TRACER)} "$@"')
    (tracer.folder / "tmp").mkdir()
    numbers = itertools.count()
    provider.brain = lambda request: [Text(text=f"Answer {next(numbers)}.")]
    tracer.env = {
        "TRACER_COMMAND": f"sh '{script}'",
        "TRACER_MODE": "",
        "TMPDIR": str(tracer.folder / "tmp"),
        "OPENAI_BASE_URL": f"{provider.url}/v1",
        "ANTHROPIC_BASE_URL": provider.url,
        "LANGSMITH_TRACING": "false",
        "LANGCHAIN_TRACING_V2": "false",
        "TZ": "UTC",
        "NO_COLOR": "1",
    }
    return Project(tracer, tool("node"))


def assert_failures(found, expected):
    assert found.keys() == expected.keys(), found
    for title, pattern in expected.items():
        assert re.search(pattern, found[title], re.DOTALL), found[title]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "recording", "replaying", "own_failures", "count"),
    [
        (
            "vitest.mjs",
            [*VITEST, "--pool=threads"],
            [*VITEST, "--pool=forks"],
            {"soft": "never", "nameless": "use `test.for`"},
            16,
        ),
        ("jest.cjs", [*JEST, "--maxWorkers=2"], [*JEST, "--runInBand"], {}, 11),
        ("node.mjs", NODE, NODE, {}, 10),
    ],
    ids=["vitest", "jest", "node"],
)
def test_record_then_replay(project, provider, kind, recording, replaying, own_failures, count):
    files = [project.write_test(f"{name}.{kind}") for name in "ab"]
    files = [*files, f"main.{kind}"] if recording is NODE else []
    failures = {"twin": r"would share recordings/main\.\w+/twin\.json", **own_failures}
    keys = {"OPENAI_API_KEY": "test", "ANTHROPIC_API_KEY": "test"}
    with Provider() as other:
        project.tracer.env["OTHER_URL"] = f"{other.url}/v1"
        assert_failures(project.run(*recording, *files, TRACER_MODE="update", **keys), failures)
        assert "wrote recordings/a." in project.result.stdout + project.result.stderr
        assert not list(project.folder.glob("recordings/*/soft.json"))
        answers = project.take_answers()
        assert len(set(answers.values())) == count
        for path, answer in answers.items():
            [step] = json.loads(Path(path).read_text())["steps"]
            assert step["answer"]["text"] == answer
        suffix = hashlib.sha256("agent.naïve / title?".encode()).hexdigest()[:8]
        folder = project.folder / "recordings" / Path(f"main.{kind}").stem
        assert str(folder / f"agent.naïve___title_-{suffix}.json") in answers

        provider.stop()
        assert_failures(project.run(*replaying, *files), failures | FAIL_IN_REPLAY)
        assert project.take_answers() == answers
        assert not [seen for seen in other.requests if b"Leak" in seen.body]
    assert len(project.servers()) == 2
    project.wait_for_the_servers_to_end()


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "runner"), [("vitest.mjs", VITEST), ("jest.cjs", JEST)])
def test_a_server_starts_only_for_a_wrapped_test_and_not_on_its_clock(project, kind, runner):
    project.write_test(
        f"alone.{kind}",
        'test("plain", () => {}); test("wrapped", recorded(() => {}), 1000);'
        'test.skip("plain too", recorded(() => {}));',
    )
    project.run(*runner, "alone.", "-t", "plain", code=0)
    assert project.servers() == []
    slow = project.tracer.write("slow.sh", "sleep 1.2; echo Not today >&2")
    failures = project.run(*runner, "alone.", TRACER_COMMAND=f"sh {slow}")
    assert_failures(failures, {"wrapped": "has stopped. Its last words:\nNot today"})


@pytest.mark.slow
def test_mcp_servers_and_functions(project):
    failures = {"unstorable": "An argument of draw cannot be stored: it holds a value of type URL"}
    project.tracer.env["SHIM"] = TRACER
    assert_failures(project.run(*NODE, "tools.node.mjs", TRACER_MODE="update"), failures)
    answers, effects = project.take_answers(), project.folder / "effects.log"
    assert len(set(answers.values())) == 5 and len(effects.read_text().split()) == 7
    effects.unlink()
    (project.folder / "shop.mjs").unlink()
    assert_failures(project.run(*NODE, "tools.node.mjs"), failures)
    assert project.take_answers() == answers and not effects.exists()


@pytest.mark.slow
def test_what_a_function_threw_is_thrown_again(project):
    for mode in ("update", "replay"):
        assert project.run(*NODE, "thrown.node.mjs", code=0, TRACER_MODE=mode) == {}


def test_bad_modes_and_a_server_that_dies(project):
    files = [project.write_test("one.node.mjs")]
    files.append(
        project.write_test(
            "z.node.mjs",
            """
            import { readFileSync } from "node:fs";
            test("mode", (t) => recorded(() => {})(t));
            test("dies", (t) => {
              process.env.TRACER_MODE = "replay";
              return recorded({ path: "hello.json" }, () => {
                process.kill(Number(readFileSync("servers.log", "utf8")), "SIGKILL");
              })(t);
            });
            """,
        )
    )
    failures = project.run(*NODE, "--test-concurrency=1", *files, TRACER_MODE="replya")
    expected = {
        "same": "mode.*'replay'",
        "mode": "mode.*'replay'",
        "dies": "does not answer.*last words:\nListening on",
    }
    assert_failures(failures, expected)


def test_the_server_ends_with_a_runner_that_is_killed(project):
    killing = 'test("t", recorded(() => process.kill(process.pid, "SIGKILL")));'
    project.tracer.run(project.write_test("k.node.mjs", killing), program=[project.node], code=-9)
    assert len(project.servers()) == 1
    project.wait_for_the_servers_to_end()
    [run] = project.folder.glob("tmp/tracer-client-*/*")
    assert run.stat().st_mode & 0o777 == 0o700


OTHER_API = """
const answer = (_, response) => response.end('{"api": %d}', process.exit);
const server = require("http").createServer(answer).listen(0, "127.0.0.1", () => {
  console.error(`Listening on http://127.0.0.1:${server.address().port}`);
});
"""


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (None, "cannot run `tracer`.*uv tool install PATH/TO/tracer"),
        ("console.error(`Error: No such command 'serve'.`); process.exit(2)", "too old"),
        (OTHER_API % 0, "too old"),
        (OTHER_API % 2, "too new"),
    ],
    ids=["none", "no serve", "api 0", "api 2"],
)
def test_a_missing_or_unfit_server(project, script, message):
    fake = script and shlex.join([project.node, str(project.tracer.write("fake.cjs", script))])
    file = project.write_test("a.node.mjs")
    failures = project.run(*NODE, file, TRACER_COMMAND=fake or "", PATH=str(project.folder))
    assert_failures(failures, {"same": message})


@pytest.mark.slow
def test_the_types_fit_vitest_the_manual_and_the_servers_options(project):
    [example, *_] = documents.blocks((ROOT / "docs" / "node.md").read_text(), "ts")
    project.tracer.write("manual.mts", example)
    project.tracer.write("agent.ts", "export declare function run(): Promise<string>;")
    flags = ["--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext", "--types", "node"]
    tsc = [project.node, "node_modules/typescript/bin/tsc"]
    project.tracer.run(*flags, "typed.mts", "manual.mts", program=tsc)
    types = (PACKAGE / "src" / "index.d.ts").read_text()
    assert [name for name in OPTION_NAMES if f"  {name}?:" not in types] == []


@pytest.mark.parametrize("runner", ["vitest.mjs", "jest.cjs", "node.mjs"])
@pytest.mark.slow
def test_a_run_ends_with_the_servers_summary(project, runner):
    project.write_test(f"a.{runner}", 'test("a", recorded({ path: "a.json" }, (r) => note(r)));')
    called = {**HELLO, "answer": {"tool_calls": [{"name": "lookup_order"}]}}
    project.tracer.write("recordings/a.json", json.dumps({"version": 1, "steps": [called]}))
    project.tracer.write(
        "vitest.config.mjs",
        'export default { test: { include: ["*.vitest.mjs"], '
        'globalSetup: "tracer-client/summary/vitest" } }',
    )
    args = {
        "vitest.mjs": [*VITEST[:2], "a.vitest"],
        "jest.cjs": [*JEST, "--globalTeardown=tracer-client/summary/jest", "a.jest"],
        "node.mjs": ["--test", "--test-reporter=tracer-client/summary/node", "a.node.mjs"],
    }
    project.tracer.env |= {"TRACER_MODE": "record", "TRACER_KEEP_BEHAVIOUR": "1"}
    result = project.tracer.run(*args[runner], program=[project.node], code=1)
    assert (
        "Behaviour changed in 1 of 1 recording.\n"
        "did not write recordings/a.json: behaviour changed\n"
        "  step 1, tools: lookup_order → none\n"
        "1 live call"
    ) in result.stdout + result.stderr


@pytest.mark.slow
def test_files_of_one_name_get_their_own_recordings_and_a_failed_subtest_gets_none(project):
    files = [project.write_test(name) for name in ("x/one.node.mjs", "y/one.node.mjs")]
    project.run(*NODE, *files, code=0, TRACER_MODE="update")
    answers = project.take_answers()
    assert len(set(answers.values())) == 2
    project.run(*NODE, *files, code=0)
    assert sorted(project.take_answers().values()) == sorted(answers.values())

    failing = project.write_test(
        "sub.node.mjs",
        """test("outer", recorded(async (recording, t) => {
          await note(recording);
          await t.test("inner", () => { throw new Error("no"); });
        }));""",
    )
    assert "inner" in project.run(*NODE, failing, TRACER_MODE="update")
    assert not (project.folder / "recordings/sub.node").exists()


@pytest.mark.parametrize("runner", ["vitest.mjs", "jest.cjs", "node.mjs"])
@pytest.mark.slow
def test_prune_deletes_the_recordings_of_tests_that_are_gone(project, runner):
    def run(*titles, code=0, **env):
        body = "recorded(async (r) => { await note(r); if (process.env.FAIL) throw Error(); })"
        project.write_test(f"a.{runner}", "".join(f'test("{each}", {body});' for each in titles))
        project.tracer.env |= env
        result = project.tracer.run(*args[runner], program=[project.node], code=code)
        return result.stdout + result.stderr, {
            p.stem for p in project.folder.glob("rec*/**/*.json")
        }

    project.tracer.write(
        "vitest.config.mjs",
        'export default { test: { include: ["a.vitest.mjs"], '
        'globalSetup: "tracer-client/summary/vitest" } }',
    )
    args = {
        "vitest.mjs": VITEST[:2],
        "jest.cjs": [*JEST, "--globalTeardown=tracer-client/summary/jest", "a.jest"],
        "node.mjs": ["--test", "--test-reporter=tracer-client/summary/node", "a.node.mjs"],
    }
    _, before = run("stays", "goes", TRACER_MODE="update")
    said, after = run("stays", code=1, TRACER_MODE="", TRACER_PRUNE="1", FAIL="1")
    assert "Nothing was pruned" in said and after == before
    said, after = run("stays", FAIL="")
    assert "goes.json" in said and after == {"stays", "hello", "python"}


def test_an_ignored_host_gets_the_clients_own_connection(project):
    """A client certificate can be shown only on such a one."""
    test = """
    import http from "node:http";
    test("own", recorded({ ignore_host: "127.0.0.1" }, async () => {
      const answer = (request, response) => response.end(`${request.socket.remotePort}`);
      const server = http.createServer(answer);
      await new Promise((done) => server.listen(0, "127.0.0.1", done));
      const url = `http://127.0.0.1:${server.address().port}`;
      const reply = await new Promise((done) => http.get(url, { agent: false }, done));
      const own = `${reply.socket.localPort}`;
      const { subscribe } = await import("node:diagnostics_channel");
      let dialled;
      subscribe("undici:client:connected", ({ socket }) => (dialled = `${socket.localPort}`));
      const seen = [`${await reply.toArray()}`, await (await fetch(url)).text()];
      server.close().closeAllConnections();
      if (`${seen}` !== `${[own, dialled]}`) throw new Error("It came from Tracer.");
    }));
    """
    assert project.run(*NODE, project.write_test("own.node.mjs", test), code=0) == {}


RUNNERS = {"vitest.mjs": VITEST, "jest.cjs": JEST, "node.mjs": NODE}
AROUND = {
    "vitest.mjs": 'import * as runner from "vitest"; import cases from "./around.cjs";'
    "const { test, describe } = runner, concurrent = test.concurrent;",
    "jest.cjs": 'const cases = require("./around.cjs"), runner = globalThis;'
    "const concurrent = test.concurrent;",
    "node.mjs": 'import * as runner from "node:test"; import cases from "./around.cjs";'
    "const { test, describe } = runner, concurrent = test;",
}


def write_around(project, kind, text):
    project.tracer.write(name := f"around.{kind}", f"{AROUND[kind]}\n{text}")
    return [*RUNNERS[kind], name]


@pytest.mark.slow
@pytest.mark.parametrize("kind", RUNNERS)
def test_hooks_children_and_workers_are_recorded_and_replay_alone(project, provider, kind):
    command = write_around(project, kind, "cases.led({ ...runner, concurrent });")
    assert project.run(*command, code=0, TRACER_MODE="update") == {}
    calls, answers = len(provider.requests), project.take_answers()
    files = {path.name for path in project.folder.glob("recordings/around.*/*")}
    assert {"@all.json", "inner.@all.json", "inner.child.@each.json", "inner.child.json"} <= files
    assert project.run(*command, code=0) == {} and project.take_answers() == answers
    only = ["--test-name-pattern=service"] if kind == "node.mjs" else ["--testNamePattern=service"]
    assert project.run(*command[:-1], *only, command[-1], code=0) == {}
    assert len(provider.requests) == calls
    project.run(*command, QUESTION="Another")
    assert "Another" in project.result.stdout + project.result.stderr
    assert len(provider.requests) == calls


@pytest.mark.slow
@pytest.mark.parametrize("kind", RUNNERS)
def test_what_cannot_be_led_is_stopped_and_fails_its_test(project, kind):
    command = write_around(project, kind, "cases.stopped({ ...runner, concurrent });")
    with Listener() as far:
        failures = project.run(*command, FAR=f"127.0.0.1:{far.port}", TRACER_OFFLINE="1")
    expected = {
        "bedrock": "nothing is recorded",
        "socket": r'mail.test:25 by a socket of its own was stopped.*ignore_host: "mail.test:25"',
        "ws": "nothing is recorded",
        "worker": "nothing is recorded",
        "unwrapped": "This run is offline",
        "queued": "started before concurrent tests",
        "queued_too": "started before concurrent tests",
    }
    assert_failures({title.split(" > ")[-1]: said for title, said in failures.items()}, expected)
    assert not far.connections


@pytest.mark.slow
def test_vitests_fixtures_are_recorded(project, provider):
    (project.folder / "fixtures.mjs").rename(project.folder / "fixtures.vitest.mjs")
    assert project.run(*VITEST, "fixtures.vitest.mjs", code=0, TRACER_MODE="update") == {}
    assert len(provider.requests) == 8
    assert project.run(*VITEST, "fixtures.vitest.mjs", code=0) == {}
    assert project.run(*VITEST, "fixtures.vitest.mjs", "-t", "second", code=0) == {}
    assert len(provider.requests) == 8


@pytest.mark.slow
def test_beside_msw(project, provider):
    (project.folder / "mocks.mjs").rename(project.folder / "msw.vitest.mjs")
    assert project.run(*VITEST, "msw.vitest.mjs", code=0, TRACER_MODE="update") == {}
    assert project.run(*VITEST, "msw.vitest.mjs", code=0) == {} and len(provider.requests) == 4


@pytest.mark.slow
def test_the_network_can_be_blocked_for_a_run(project):
    with Provider() as own:
        text = f'test("page", recorded(() => fetch("{own.url}/page")));'
        project.write_test("block.node.mjs", text)
        assert project.run(*NODE, "block.node.mjs", code=0) == {}
        failures = project.run(*NODE, "block.node.mjs", TRACER_BLOCK_NETWORK="1")
    assert_failures(failures, {"page": "the network is blocked"})
    assert len(own.requests) == 1


LATE_CALLS = {
    "node.mjs": 'test("a", recorded((_, t) => t.test("b", async () => void (await ask("x")))));',
    "vitest.mjs": 'test("a", recorded((_, t) => t.onTestFinished(() => ask("x"))));',
    "jest.cjs": 'beforeAll(function* () { yield ask("x"); }); test("a", recorded(() => {}));',
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", RUNNERS)
def test_subtests_endings_and_generators_are_recorded(project, provider, kind):
    ask = 'import { ask } from "./app.cjs";'
    ask = 'const { ask } = require("./app.cjs");' if kind == "jest.cjs" else ask
    project.write_test(name := f"late.{kind}", ask + LATE_CALLS[kind])
    assert project.run(*RUNNERS[kind], name, code=0, TRACER_MODE="update") == {}
    assert project.run(*RUNNERS[kind], name, code=0) == {} and len(provider.requests) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "runner"), [("vitest.mjs", VITEST), ("jest.cjs", JEST), ("node.mjs", NODE)]
)
def test_a_miss_names_the_line_of_the_test(project, kind, runner):
    # This SDK sends from a promise that its caller does not await.
    sdk = (
        '(await import("@anthropic-ai/sdk"))' if "mjs" in kind else '(require("@anthropic-ai/sdk"))'
    )
    text = f"""async function settle() {{
      const client = new {sdk}.Anthropic({{ apiKey: "k" }});
      await client.messages.create({{ model: "m", max_tokens: 9, messages: [] }});
    }}
    test("same", recorded(() => settle()));"""
    project.write_test(name := f"lines.{kind}", text)
    assert f"Called at {name}:4 in settle" in project.run(*runner, name)["same"]
