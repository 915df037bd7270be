"""Gemini CLI must not find the base URL that Tracer sets, and must still be led to it."""

import pytest

SCRIPT = """
console.log("GOOGLE_GEMINI_BASE_URL" in process.env);
const base = process.env.GOOGLE_GEMINI_BASE_URL ?? "https://generativelanguage.googleapis.com";
fetch(`${base}/v1beta/models`).then((answer) => answer.text()).then(console.log);
"""


@pytest.mark.parametrize(("package", "sees"), [("@google/gemini-cli", "false"), ("app", "true")])
def test_only_gemini_cli_does_not_see_it(tracer, provider, tool, package, sees):
    script = tracer.write(f"node_modules/{package}/main.js", SCRIPT)
    (tracer.folder / "link").symlink_to(script)
    ran = tracer.run("record", "--upstream", f"gemini={provider.url}", "--", tool("node"), "link")
    assert ran.stdout.split()[0] == sees
    assert [seen.path for seen in provider.requests] == ["/v1beta/models"]
