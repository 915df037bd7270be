import pytest

from tests.support.commands import ROOT, TRACER


def test_the_node_example(tracer, tool):
    node, folder = tool("node"), ROOT / "examples" / "node"
    if not (folder / "node_modules").exists():
        pytest.fail("run `npm install` in examples/node, as `make test` does")
    tracer.env["TRACER"] = TRACER
    result = tracer.run(
        "--test", "--test-reporter=tap", folder / "weather.test.mjs", program=[node]
    )
    assert "# pass 2" in result.stdout
