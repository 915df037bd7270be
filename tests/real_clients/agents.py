"""How each coding agent is started, and the two calls that the stand-in has it make."""

import json
import os
import subprocess
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field

from tests.support.commands import ROOT, Tracer
from tracer import Text, ToolCall

ANSWER = "The heron is grey."


@dataclass
class Agent:
    command: str
    calls: Callable
    """Given the working folder, the name and arguments of each call."""
    variables: dict
    files: dict = field(default_factory=dict)
    """Its settings, which only turn off telemetry and updates."""

    def brain(self, folder):
        def think(request):
            if request.parameters.get("generate") is False:
                return []
            done = sum(len(message.tool_results) for message in request.messages)
            calls = self.calls(folder)
            if done == len(calls) or "title generator" in request.messages[0].text:
                return [Text(text=ANSWER)]
            name, arguments = calls[done]
            call_id = f"call_{uuid.uuid4().hex[:16]}"
            free_form = isinstance(arguments, str)
            arguments = arguments if free_form else json.dumps(arguments)
            return [ToolCall(id=call_id, name=name, arguments=arguments, free_form=free_form)]

        return think


_OF_CODEX = {
    ".codex/config.toml": "check_for_update_on_startup = false\n"
    "[analytics]\nenabled = false\n[feedback]\nenabled = false\n"
}
AGENTS = {
    "claude": Agent(
        "claude --allowedTools=Bash,Read -p",
        lambda folder: [
            ("Bash", {"command": "cat bird.txt"}),
            ("Read", {"file_path": f"{folder}/colour.txt"}),
        ],
        {"ANTHROPIC_API_KEY": "dummy", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
    ),
    "codex": Agent(
        "codex exec --sandbox danger-full-access",
        lambda folder: [
            ("exec", 'text(await tools.exec_command({cmd: "cat bird.txt"}))'),
            ("exec", f'text(await tools.exec_command({{cmd: "cat {folder}/colour.txt"}}))'),
        ],
        {"CODEX_API_KEY": "dummy"},
        files=_OF_CODEX,
    ),
    "codex-with-plain-tools": Agent(
        "codex exec --sandbox danger-full-access --model gpt-5",
        lambda folder: [
            ("exec_command", {"cmd": "cat bird.txt"}),
            ("exec_command", {"cmd": f"cat {folder}/colour.txt"}),
        ],
        {"CODEX_API_KEY": "dummy"},
        files=_OF_CODEX,
    ),
    "gemini": Agent(
        "gemini --yolo --skip-trust --model gemini-2.5-flash -p",
        lambda folder: [
            ("run_shell_command", {"command": "cat bird.txt"}),
            ("read_file", {"file_path": f"{folder}/colour.txt"}),
        ],
        {"GEMINI_API_KEY": "dummy"},
        files={".gemini/settings.json": '{"privacy": {"usageStatisticsEnabled": false}}'},
    ),
    "opencode": Agent(
        "opencode run --model anthropic/claude-sonnet-4-5",
        lambda folder: [
            ("bash", {"command": "cat bird.txt", "description": "Read the bird"}),
            ("read", {"filePath": f"{folder}/colour.txt"}),
        ],
        {
            "ANTHROPIC_API_KEY": "dummy",
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
            "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
            "npm_config_offline": "true",
        },
    ),
}


class Checkout(Tracer):
    """One user's home and git repository. Nothing of the developer's environment is in it."""

    def __init__(self, agent, root, user, project, shell):
        super().__init__(root / project)
        self.agent, self.db, home = agent, root / "tracer.db", root / user
        self.env = agent.variables | {
            "HOME": str(home),
            "SHELL": shell,
            "TRACER_DB": str(self.db),
            "TZ": "UTC",
            "DO_NOT_TRACK": "1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        identity = f"[user]\nname = {user}\nemail = {user}@birds.test\n"
        for name, text in (agent.files | {".gitconfig": identity}).items():
            self.write(home / name, text)
        self.write("bird.txt", "heron\n")
        self.write("colour.txt", "grey\n")
        self.git("init", "--initial-branch", f"work-of-{user}")
        self.git("add", ".")
        self.git("commit", "-m", "Add a bird")

    def environment(self):
        return {"PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT), **self.env}

    def git(self, *args):
        self.run(*args, program=["git"])

    def ask(self, task, *verb, code=0):
        """With no `code`, any will do."""
        command = [self.program, *verb, "--", *self.agent.command.split(), task]
        options = {"input": "", "capture_output": True, "text": True, "timeout": 180}
        result = subprocess.run(command, cwd=self.folder, env=self.environment(), **options)
        assert code in (None, result.returncode), result.stdout + result.stderr
        return result
