"""Each row of the table of clients, in the words that the real ones use."""

import json

import pytest

from tests.support.replays import outcome, player_of
from tests.support.traffic import calls, chat, exchange, result, user
from tracer import decode
from tracer.protocols.clients import CLIENTS, asked_text, drifting, meant_url
from tracer.sessions.side_calls import acknowledgement

GIT = (
    "This is the git status at the start of the conversation. Note that this status is a snapshot "
    "in time, and will not update during the conversation.\n\nCurrent branch: {}\n\nGit user: {}"
    "\n\nStatus:\n{}\n\nRecent commits:\n{}\n\nKeep to the task."
)
INVOKED = (
    "You have been invoked in the following environment: \n - Is a git repository: true\n"
    " - Platform: {}\n - Shell: {}\n - OS Version: {}\nKeep to the task."
)
CHUNK = (
    "Chunk ID: {}\nWall time: {} seconds\nProcess exited with code 0\n"
    "Original token count: {}\nOutput:\nKeep"
)
SESSION = (
    "<session_context>\nMy operating system is: {}\n\n/shop/\n{}\n\nKeep to it.</session_context>"
)
DRIFTS = [
    ("x-anthropic-billing-header: cc_version={}; cch={}; Keep", ("2.1.3.a", "1f"), ("2.2.0", "e")),
    (
        GIT,
        ("main", "ann", "(clean)", "c19da41 Add a bird"),
        ("HEAD", "bo", " M a.txt\n?? b.txt", "156c142 On 2026-01-02\n771f412 Add a bird"),
    ),
    (INVOKED, ("darwin", "zsh", "Darwin 25.0"), ("linux", "bash (login shell: sh)", "Linux 7.3")),
    ("Keep it in ~/.claude/projects/{}/memory/", ["-home-ann-shop"], ["-builds-my-app-v2"]),
    ("Keep it in /tmp/claude-{}/{}/tasks", ("501", "-home-ann-shop"), ("0", "-builds-7")),
    (
        "<environment_context>\n<shell>{}</shell>\n<timezone>{}</timezone>\nKeep",
        ("zsh", "Europe/Paris"),
        ("bash", "Etc/UTC"),
    ),
    (CHUNK, ("90dc9d", "0.0004", 2), ("589da3", "1.25", 9)),
    ("Script completed\nWall time {} seconds\nOutput:\nKeep", ["0.2"], ["3.0"]),
    (
        '{{"chunk_id":"{}","wall_time_seconds":{},"original_token_count":{},"output":"Keep"}}',
        ("e505b5", "0.000013772", 2),
        ("0a1b2c", "1.5", 3),
    ),
    (
        '{{"internal_chat_message_metadata_passthrough": {{"create_time": {}, "kind": "Keep"}}}}',
        ["1798279918.0499043"],
        ["1898279918.5"],
    ),
    (SESSION, ("darwin", "└───a.txt\n"), ("linux", "├───a.txt\n└───b/\n    └───c.txt\n")),
    ("Keep it in ~/.gemini/tmp/{}/memory", ["shop"], ["my-app-v2"]),
    ('{{"output": "Output: Keep\\nProcess Group PGID: {}"}}', [41], [52_001]),
    ("Be aware: OS: {}, Shell: {}\n\nKeep to it.", ("darwin", "zsh"), ("linux", "sh")),
    ("<env>\n  Is directory a git repo: yes\n  Platform: {}\n</env>Keep", ["darwin"], ["linux"]),
]


def how(old, new):
    return outcome(chat([result("1", old)], "ok"), chat([result("1", new)], ""))[0]


@pytest.mark.parametrize(("text", "old", "new"), DRIFTS)
def test_a_clients_context_may_change_and_the_words_beside_it_may_not(text, old, new):
    assert how(text.format(*old), text.format(*new)) == "tolerated"
    assert how(text.format(*old), text.format(*new).replace("Keep", "Drop")) == "miss"


def test_each_row_has_an_example():
    texts = [text.format(*old) for text, old, _ in DRIFTS]
    for client in CLIENTS:
        for drift in client.drifts:
            assert any(drift.mark in text and list(drifting(text)) for text in texts), drift


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Current branch: a\nRecent commits:\nc19da41 A", "Current branch: b\nRecent commits:"),
        (" - Shell: zsh", " - Shell: bash"),
        ("<shell>zsh</shell>", "<shell>bash</shell>"),
        ("Benchmark\nWall time: 1.0 seconds\n", "Benchmark\nWall time: 9.0 seconds\n"),
        ('{"chunk_id": "a1"}', '{"chunk_id": "b2"}'),
        ("/shop/\n└───a.txt\n", "/shop/\n└───b.txt\n"),
        (CHUNK.format("a", 1, 1), CHUNK.format("a", 1, 1).replace("code 0", "code 1")),
    ],
)
def test_the_same_words_from_a_tool_still_count(old, new):
    assert how(old, new) == "miss"


def test_an_answer_gets_the_new_slug():
    old, new = (f"~/.claude/projects/{slug}/memory/" for slug in ("-ann-shop", "-builds-7"))
    write = calls(("1", "Write", json.dumps({"file_path": f"{old}a.md"})))
    assert f"{new}a.md" in outcome(chat([user(old)], write), chat([user(new)], ""))[1]


@pytest.mark.parametrize(
    "injected",
    [
        "<system-reminder>\nBe brief.\n</system-reminder>",
        "<session_context>\nThis is the Gemini CLI.\n</session_context>",
        "<environment_context>\n  <cwd>/shop</cwd>\n</environment_context>",
        "# AGENTS.md instructions for /shop\n\n<INSTRUCTIONS>\nBe brief.\n</INSTRUCTIONS>",
    ],
)
def test_what_was_asked_is_told_from_what_was_injected(injected):
    assert asked_text(injected) == ""
    assert asked_text(f"{injected}\nFix the <b> tag.\n{injected}") == "Fix the <b> tag."


def test_codex_may_ask_for_its_models_any_number_of_times():
    url = "https://chatgpt.com/backend-api/codex/models?client_version=1"
    listing = exchange(b"", {"models": []}, url, method="GET")
    player = player_of([listing])
    assert player.unused() == []
    assert [player.answer(decode(listing), True).status for _ in range(3)] == [200] * 3

    without = player_of([chat([user("Hi")], "Hello")])
    assert without.answer(decode(listing), True).status == 404
    assert not list(without.tally.messages())


@pytest.mark.parametrize(
    ("url", "client", "status"),
    [
        ("github.com/openai/plugins.git/info/refs?service=git-upload-pack", "git/2.39.5", 404),
        ("api.github.com/repos/openai/plugins", "codex_exec/0.177.3", 404),
        ("api.github.com/repos/openai/plugins/zipball/1f2e", "codex_cli_rs/0.177.3", 404),
        ("chatgpt.com/backend-api/plugins/export/curated", "codex_exec/0.177.3", 404),
        ("api.github.com/repos/openai/plugins", "python-httpx/0.28", None),
        ("api.github.com/repos/openai/plugins-quickstart", "codex_exec/0.177.3", None),
    ],
)
def test_codex_refreshing_its_plugins_is_no_part_of_a_task(url, client, status):
    asked = decode(exchange(b"", {}, f"https://{url}", method="GET"))
    reply = acknowledgement(asked.replace(request_headers=[("user-agent", client)]))
    assert (reply and reply.status) == status


def test_only_anthropics_own_host_gets_the_version_that_opencode_leaves_out():
    right, own = "https://api.anthropic.com/v1/messages?beta=true", "https://router.test/messages"
    assert meant_url(right.replace("/v1", "")) == meant_url(right) == right
    assert meant_url(own) == own
