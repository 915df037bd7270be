"""The Go test of the manual, as a reader would copy it."""

import pytest

from tests.support.commands import ROOT

pytestmark = pytest.mark.slow


def test_the_manuals_go_test_records_replays_and_misses(tracer, provider, tool):
    tracer.write("agent_test.go", (ROOT / "docs" / "agent_test.go").read_text())
    tracer.write("go.mod", "module agent\n\ngo 1.19\n")
    tracer.env = {"GOTOOLCHAIN": "local", "GOPROXY": "off", "GOFLAGS": "", "CGO_ENABLED": "0"}
    tracer.run(
        "test",
        "-c",
        "-vet=off",
        "-gcflags=all=-N -l -dwarf=false",
        "-ldflags=-w",
        "-o",
        "agent.test",
        program=[tool("go")],
    )
    program, file = (
        [tracer.folder / "agent.test", "-test.v"],
        "recordings/agent_test/TestParis.json",
    )

    tracer.env = {"OPENAI_BASE_URL": f"{provider.url}/v1", "TRACER_TOKEN": "test"}
    tracer.env["TRACER_SERVER"] = tracer.serve("serve", "recordings").url
    tracer.env |= {"TRACER_MODE": "update", "OPENAI_API_KEY": "dummy"}
    assert f"wrote {file}" in tracer.run(program=program).stdout
    assert [seen.headers["authorization"] for seen in provider.requests] == ["Bearer dummy"]

    provider.stop()
    tracer.env |= {"TRACER_MODE": "", "OPENAI_API_KEY": ""}
    assert "--- PASS: TestParis" in tracer.run(program=program).stdout

    tracer.write(file, (tracer.folder / file).read_text().replace("Where is", "What is"))
    output = tracer.run(program=program, code=1).stdout
    assert "step 1 of 1 differs" in output and "TRACER_MODE=update go test" in output
