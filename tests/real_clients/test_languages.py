"""Programs with a hard-coded URL and only their language's standard library."""

import pytest

GO = """package main

import (
	"io"
	"net/http"
	"os"
	"strings"
)

func main() {
	body := `{"model": "m", "messages": [{"role": "user", "content": "` + os.Args[1] + `"}]}`
	url := "https://api.openai.com/v1/chat/completions"
	response, err := http.Post(url, "application/json", strings.NewReader(body))
	if err != nil {
		panic(err)
	}
	io.Copy(os.Stdout, response.Body)
}
"""
CSHARP = """using System.Net.Http.Json;

var body = new { model = "m", messages = new[] { new { role = "user", content = args[0] } } };
var url = "https://api.openai.com/v1/chat/completions";
var content = JsonContent.Create(body);
await content.LoadIntoBufferAsync();
var response = await new HttpClient().PostAsync(url, content);
Console.WriteLine(await response.Content.ReadAsStringAsync());
"""
PROJECT = """<Project Sdk="Microsoft.NET.Sdk">
  <PropertyGroup>
    <OutputType>Exe</OutputType>
    <TargetFramework>net10.0</TargetFramework>
    <ImplicitUsings>enable</ImplicitUsings>
    <UseAppHost>false</UseAppHost>
    <NuGetAudit>false</NuGetAudit>
  </PropertyGroup>
</Project>
"""
NO_FEEDS = "<configuration><packageSources><clear /></packageSources></configuration>"


def go(tracer, program):
    tracer.write("main.go", GO)
    tracer.env |= {"GOTOOLCHAIN": "local", "GOPROXY": "off", "GOFLAGS": "", "CGO_ENABLED": "0"}
    tracer.run("build", "-o", "app", "main.go", program=[program])
    return ["./app"]


def dotnet(tracer, program):
    for name, text in {"app.cs": CSHARP, "app.csproj": PROJECT, "nuget.config": NO_FEEDS}.items():
        tracer.write(name, text)
    tracer.env |= {
        "DOTNET_CLI_HOME": str(tracer.folder),
        "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
        "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE": "1",
        "DOTNET_GENERATE_ASPNET_CERTIFICATE": "false",
        "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
    }
    tracer.run("build", "--disable-build-servers", "-o", "out", program=[program])
    return [program, "out/app.dll"]


@pytest.mark.parametrize("build", [go, dotnet])
def test_a_program_records_replays_and_misses(tracer, stand_in, tool, build):
    command = build(tracer, tool(build.__name__))
    tracer.env |= stand_in.variables
    recorded = tracer.run("record", "-o", "a.json", "--", *command, "Hello").stdout
    assert "You said: Hello" in recorded

    asked = len(stand_in.requests)
    assert tracer.run("replay", "a.json", "--", *command, "Hello").stdout == recorded
    assert "+ Goodbye" in tracer.run("replay", "a.json", "--", *command, "Goodbye", code=1).stderr
    assert len(stand_in.requests) == asked
