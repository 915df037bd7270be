"""Behind a company's TLS inspection, Windows and macOS themselves know its proxy and root."""

import json
import socket
import ssl
import sys
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import grpc
import httpx
import pytest
import trustme
from websockets.sync.client import connect
from websockets.sync.server import serve

from tests.proxy import test_sockets as sockets
from tests.proxy.test_scope import CompanyProxy
from tests.support.commands import ROOT
from tests.support.provider import Provider
from tests.support.sessions import Served
from tests.support.traffic import ask, chat, user
from tests.support.world import World
from tracer import network
from tracer.errors import TracerError
from tracer.proxy.corporate import CorporateProxy

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="imitates the other systems")
on_both = pytest.mark.parametrize("platform", ["win32", "darwin"])

CHAT = "/v1/chat/completions"
ASK = """
import sys, openai
for url in sys.argv[1:]:
    chat = openai.OpenAI(api_key="test", base_url=url + "/v1", max_retries=0).chat.completions
    try:
        said = chat.create(model="m", messages=[{"role": "user", "content": "Hi"}])
        print(said.choices[0].message.content)
    except openai.APIConnectionError:
        print("refused")
"""


def answer_or_cause(server, url):
    """Once the plugin has run in this process, httpx raises the cause that Tracer tells."""
    how = {"headers": {"x-tracer-refused": "tell"}, "proxy": server.url, "verify": False}
    try:
        return httpx.post(url, json=ask(user("Hi")), **how).text
    except httpx.ConnectError as error:
        return str(error)


def pem(authority):
    return authority.cert_pem.bytes().decode()


@pytest.fixture
def system(tracer, monkeypatch):
    """Gives the command a system's store and proxy settings, and no variable that names a root."""
    for name in (*network.BUNDLE_VARIABLES, "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)

    def become(platform, root, proxy=None, for_mail=()):
        proxies = dict.fromkeys(("http", "https"), proxy) if proxy else {}
        settings = {"platform": platform, "roots": [pem(root)], "proxies": proxies}
        settings |= {"for_mail": [*map(pem, for_mail)], "exceptions": []}
        tracer.write("system.json", json.dumps(settings))
        imitation = (ROOT / "tests/support/other_system.py").read_text()
        tracer.program = str(tracer.write("imitation", f"#!{sys.executable}\n{imitation}"))
        (tracer.folder / "imitation").chmod(0o755)

    return become


@on_both
@pytest.mark.slow
def test_an_sdk_reaches_recorded_and_ignored_hosts(tracer, provider, system, platform):
    company = trustme.CA()
    with (
        Provider(company.issue_cert("*.llm.test")) as inspected,
        CompanyProxy(provider.port, inspected.port) as proxy,
    ):
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        system(platform, company, f"http://127.0.0.1:{proxy.server_address[1]}")
        command = [sys.executable, "-c", ASK, "https://api.llm.test", "https://own.llm.test"]
        result = tracer.run("record", "--ignore-host", "own.llm.test", "--", *command)
        assert result.stdout == "You said: Hi\n" * 2 and len(tracer.exported()) == 1
        assert "You said: Hi" in tracer.run("resend", "e1").stdout
        proxy.shutdown()
    hosts = [head.split()[1] for head in proxy.heads]
    assert hosts == ["api.llm.test:443", "own.llm.test:443", "api.llm.test:443"]


@pytest.mark.parametrize("platform", ["win32", "linux"])
def test_an_upstream_that_is_not_verified_gets_no_request(tracer, system, platform):
    company, added = trustme.CA(), trustme.CA()
    system(platform, company)
    named = pem(added) + (pem(company) if platform == "linux" else "")
    tracer.env["REQUESTS_CA_BUNDLE"] = str(tracer.write("added.pem", named))
    certificates = {
        "the company's": company.issue_cert("127.0.0.1"),
        "a variable's": added.issue_cert("127.0.0.1"),
        "a stranger's": trustme.CA().issue_cert("127.0.0.1"),
        "another host's": company.issue_cert("other.test"),
        "a common name": company.issue_cert("ann@llm.test", common_name="127.0.0.1"),
        "expired": company.issue_cert("127.0.0.1", not_after=trustme.DEFAULT_NOT_BEFORE),
    }
    server, reached = tracer.serve("record"), []
    for name, certificate in certificates.items():
        with Provider(certificate) as upstream:
            said = answer_or_cause(server, upstream.url + CHAT)
        assert ("You said: Hi" if upstream.requests else "verify failed") in said, name
        reached += [name] * len(upstream.requests)
    assert reached == ["the company's", "a variable's"]


@pytest.mark.slow
def test_ssl_cert_file_takes_the_place_of_the_systems_store(tracer, system):
    company, own = trustme.CA(), trustme.CA()
    system("darwin", company)
    tracer.env["SSL_CERT_FILE"] = str(tracer.write("own.pem", pem(own)))
    with (
        Provider(own.issue_cert("127.0.0.1")) as trusted,
        Provider(company.issue_cert("127.0.0.1")) as recorded,
        Provider(company.issue_cert("127.0.0.1")) as ignored,
    ):
        command = [sys.executable, "-c", ASK, trusted.url, recorded.url, ignored.url]
        result = tracer.run("record", "--ignore-host", f"127.0.0.1:{ignored.port}", "--", *command)
    assert result.stdout == "You said: Hi\nrefused\nrefused\n"


def test_a_program_gets_only_the_roots_that_windows_trusts_for_servers(tracer, system):
    company, for_mail = trustme.CA(), trustme.CA()
    system("win32", company, for_mail=[for_mail])
    script = tracer.run("env", "--shell", "sh").stdout
    roots = tracer.run("-c", f'{script}\ncat "$SSL_CERT_FILE"', program=["sh"]).stdout
    assert pem(company) in roots and pem(for_mail) not in roots


@pytest.mark.slow
def test_a_socket_is_recorded_and_goes_live_halfway(tracer, provider, system):
    company, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    company.issue_cert("127.0.0.1").configure_cert(tls)
    system("darwin", company)
    served = Served(tracer, provider)
    with serve(lambda peer: sockets.provider(peer, []), "127.0.0.1", 0, ssl=tls) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        upstream = f"https://127.0.0.1:{server.socket.getsockname()[1]}"
        for output in ("sunny", "hail"):
            session = served.open("a.json", "update", upstream=upstream)
            with connect(f"ws{session.url[4:]}/v1/responses") as peer:
                sockets.responses(peer, {**sockets.RESULT, "output": output})
            assert session.finish()["saved"]


@pytest.mark.slow
def test_a_proxy_that_speaks_tls_is_trusted_as_an_upstream_is(tracer, provider, system):
    world = World(tracer.folder, provider)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    world.authority.issue_cert("127.0.0.1").configure_cert(tls)
    world._server.socket = tls.wrap_socket(world._server.socket, server_side=True)
    answer = chat([user("Hi")], "From afar.", url=f"http://far.test{CHAT}")
    world.answers[f"far.test{CHAT}"] = lambda seen: (200, answer.response_body, {})
    system("win32", world.authority, world.url.replace("http", "https"))
    with world:
        command = [sys.executable, "-c", ASK, "http://far.test"]
        assert tracer.run("record", "--", *command).stdout == "From afar.\n"
        assert "From afar." in tracer.run("resend", "e1").stdout


GRPC = """
import grpc
with grpc.secure_channel("shop.llm.test:443", grpc.ssl_channel_credentials()) as channel:
    print(len(channel.unary_unary("/shop.Shop/Echo")(b"\\x08\\x01" * 50_000, timeout=20)))
"""


@pytest.mark.slow
def test_grpc_is_recorded(tracer, provider, system):
    company = trustme.CA()
    own = company.issue_cert("shop.llm.test")
    keys = [(own.private_key_pem.bytes(), own.cert_chain_pems[0].bytes())]
    methods = {"Echo": grpc.unary_unary_rpc_method_handler(lambda request, context: request)}
    handlers = [grpc.method_handlers_generic_handler("shop.Shop", methods)]
    server = grpc.server(ThreadPoolExecutor(1), handlers)
    port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials(keys))
    server.start()
    with CompanyProxy(provider.port, port) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        system("darwin", company, f"http://127.0.0.1:{proxy.server_address[1]}")
        assert tracer.run("record", "--", sys.executable, "-c", GRPC).stdout == "100000\n"
        proxy.shutdown()
    server.stop(0)
    assert len(tracer.exported()) == 1


@pytest.mark.slow
@pytest.mark.parametrize("is_insecure", [False, True])
def test_the_script_uses_the_store_unless_mitmproxy_has_options_for_tls(
    tracer, system, is_insecure
):
    company = trustme.CA()
    system("win32", company)
    imitation = tracer.folder / "imitation"
    dump = "from mitmproxy.tools.main import mitmdump as main"
    imitation.write_text(imitation.read_text().replace("from tracer.__main__ import main", dump))
    options = ["-p", "0", "--listen-host", "127.0.0.1", "--set", f"confdir={tracer.folder / 'ca'}"]
    options += ["-s", ROOT / "addons" / "record.py", *["--ssl-insecure"] * is_insecure]
    server = tracer.start(imitation, *options, ready=r"listening at (127\.0\.0\.1:\d+)")
    with Provider((trustme.CA() if is_insecure else company).issue_cert("127.0.0.1")) as upstream:
        asked = {"json": ask(user("Hi")), "proxy": server.url, "verify": False}
        assert "You said: Hi" in httpx.post(upstream.url + CHAT, **asked).text


def test_an_upstream_that_speaks_no_tls_is_explained(tracer):
    server = tracer.serve("record")

    def refuse():
        with listener.accept()[0] as client:
            client.recv(65536)
            client.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=refuse, daemon=True).start()
        said = answer_or_cause(server, f"https://127.0.0.1:{listener.getsockname()[1]}")
    assert "does not speak TLS" in said


def test_a_linux_that_has_only_a_folder_of_roots(tmp_path, monkeypatch):
    (tmp_path / "0a1b2c3d.0").write_text(company := pem(trustme.CA()))
    paths = SimpleNamespace(openssl_cafile=str(tmp_path / "none"), openssl_capath=str(tmp_path))
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: paths)
    assert company.strip().encode() in network.certificates_in(network.existing_roots({}))


SYSTEMS, NAMED, OURS = "http://system.test:1", "http://named.test:1", "http://127.0.0.1:8484"
AFTER_ENV = {"HTTPS_PROXY": OURS, "all_proxy": OURS, "NO_PROXY": "", "NODE_USE_ENV_PROXY": "1"}


@pytest.fixture
def settings(monkeypatch, platform):
    """The proxies in the system's settings, which leave out the hosts under corp.test."""
    proxies, word = {"https": SYSTEMS}, {"win32": "registry", "darwin": "macosx_sysconf"}[platform]
    monkeypatch.setattr(network, "sys", SimpleNamespace(platform=platform))
    readers = vars(urllib.request)
    monkeypatch.setitem(readers, f"getproxies_{word}", lambda: proxies)
    monkeypatch.setitem(readers, f"proxy_bypass_{word}", lambda host: host.endswith(".corp.test"))
    return proxies


@on_both
@pytest.mark.parametrize(
    ("variables", "url", "proxy"),
    [
        ({}, "https://llm.test", SYSTEMS),
        ({}, "http://llm.test", None),
        ({}, "https://wiki.corp.test:8443", None),
        ({}, "https://127.0.0.1:1234", None),
        ({"HTTPS_PROXY": ""}, "https://llm.test", SYSTEMS),
        ({"HTTPS_PROXY": NAMED}, "https://wiki.corp.test", NAMED),
        ({"HTTPS_PROXY": NAMED, "https_proxy": "", "NO_PROXY": "a"}, "https://llm.test", None),
        ({"HTTP_PROXY": NAMED}, "https://llm.test", None),
        ({"NO_PROXY": "*"}, "https://llm.test", None),
        (AFTER_ENV, "https://llm.test", SYSTEMS),
        (AFTER_ENV, "https://wiki.corp.test", None),
    ],
)
def test_variables_come_before_the_systems_settings(settings, monkeypatch, variables, url, proxy):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert network.Proxies.read(8484).for_url(url) == proxy


@on_both
def test_a_systems_proxy_that_is_tracer_or_of_another_kind(settings):
    settings["https"] = OURS
    assert CorporateProxy.read(8484).mode == "regular"
    settings["https"] = "socks4://system.test:1"
    with pytest.raises(TracerError, match=r"The system names no http.*Set NO_PROXY=\*"):
        CorporateProxy.read(8484)


def test_large_bodies_and_an_answer_that_ends_with_its_connection(tracer):
    authority = trustme.CA()
    tracer.env["SSL_CERT_FILE"] = str(tracer.write("roots.pem", pem(authority)))
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    body = bytes(range(256)) * 4096

    def echo():
        with tls.wrap_socket(listener.accept()[0], server_side=True) as client:
            request = client.makefile("rb")
            while request.readline().strip():
                pass
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n" + request.read(len(body)))
            with suppress(OSError):
                client.unwrap()

    server = tracer.serve("record")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=echo, daemon=True).start()
        url = f"https://127.0.0.1:{listener.getsockname()[1]}/echo"
        assert httpx.post(url, content=body, proxy=server.url, verify=False).content == body
