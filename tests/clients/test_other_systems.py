"""What the clients make of the paths and the names of Windows."""

import json
import ntpath
import shutil
import subprocess
from types import SimpleNamespace

import pytest
from tracer.testing.paths import _file_in

from tests.support.commands import ROOT

NODE = ROOT / "clients" / "node" / "src"
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
FILES = {
    r"C:\Users\ann\shop\app\agent.py": "app/agent.py",
    r"c:\users\ann\shop\app\agent.py": "app/agent.py",
    "C:/Users/ann/shop/app/agent.py": "app/agent.py",
    r"D:\other\agent.py": "agent.py",
}


def test_the_lines_of_a_python_program_on_windows():
    source = (ROOT / "clients" / "python" / "pytest_tracer" / "frames.py").read_text()
    exec(compile(source, "frames.py", "exec"), frames := {})
    frames["os"] = SimpleNamespace(path=ntpath, sep="\\")
    frames |= {"_ROOT": "C:\\Users\\ann\\shop\\", "_OF_OTHERS": (r"C:\Python\Lib",)}
    assert {file: frames["_shown"](file) for file in FILES} == FILES
    assert frames["_shown"](r"c:\python\lib\asyncio\tasks.py") is None


def node(script, *args, folder=None):
    command = ["node", "-e", script, *map(str, args)]
    return subprocess.run(command, cwd=folder, capture_output=True, check=True, text=True).stdout


@needs_node
@pytest.mark.parametrize(("file", "shown"), FILES.items())
def test_the_lines_of_a_node_program_on_windows(file, shown):
    script = r"""
        const [, source, filename] = process.argv, { runInThisContext } = require("vm");
        process.cwd = () => "C:\\Users\\ann\\shop";
        const load = (name) => require(name === "node:path" ? "node:path/win32" : name), own = {};
        const text = `(require, module, __dirname) => {${fs.readFileSync(source)}}`;
        runInThisContext(text)(load, own, "C:\\client");
        const header = runInThisContext("(f) => f()", { filename })(own.exports.codeHeader);
        console.log(decodeURIComponent(header["x-tracer-code"]));
    """
    assert node(script, NODE / "frames.cjs", file).startswith(f"{shown}:1")


@needs_node
def test_a_node_test_named_like_a_device_gets_another_file_unless_it_has_one(tmp_path):
    script = """
        const { claimRecording } = require(process.argv[1]), file = path.resolve("a.test.js");
        const all = [["AUX", "plays"], ["con"], ["nul"], ["console"]];
        const claim = (titles) => claimRecording({ file, titles, runner: "node" });
        console.log(JSON.stringify(all.map(claim)));
    """
    (tmp_path / "package.json").write_text("{}")
    (old := tmp_path / "recordings" / "a.test").mkdir(parents=True)
    (old / "nul.json").touch()
    names = json.loads(node(script, NODE / "paths.js", folder=tmp_path))
    assert names == [f"a.test/{name}.json" for name in ("_AUX.plays", "_con", "nul", "console")]


def test_a_python_test_named_like_a_device_gets_another_file_unless_it_has_one(tmp_path):
    (tmp_path / "Nul.test_a.json").touch()
    node = SimpleNamespace(listchain=list)
    names = [_file_in(tmp_path, node, f"{each}.test_a").name for each in ("Aux", "Nul", "Auxin")]
    assert names == ["_Aux.test_a.json", "Nul.test_a.json", "Auxin.test_a.json"]
