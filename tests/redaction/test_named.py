"""Secrets that only their names give away, and the code and prose that have the same names."""

import json
import re
import sysconfig
from pathlib import Path

import pytest

from tests.redaction.test_leaks import stored
from tests.support.traffic import MESSAGES, ask, chunk, exchange, sse, step, streamed, user
from tracer import decode
from tracer.model.secret_names import secrecy
from tracer.redaction.redactor import Redactor
from tracer.settings import Settings

# Each secret stands between « and ».
HIDDEN = [
    "DB_HOST=db.test\nDB_PASSWORD=«hunter2»\nDEBUG=1",
    "DB_PASSWORD=«swordfish»\r\nDB_PASS=«p@ss;w0rd!»\r\n",
    "     3→export ACME_API_TOKEN='«abc def»' # ours",
    "+STRIPE_KEY=«9f8e7d6c5b4a39281706»",
    "PGPASSWORD=«swordfish» psql -h db.test",
    "docker run -e MYSQL_ROOT_PASSWORD=«root» mysql",
    "[default]\naws_secret_access_key = «wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY»\nregion = eu",
    "[client]\nuser = ann\npassword = «swordfish»\n",
    "db:\n  user: ann\n  password: «swordfish»\n  port: 5432",
    "  passphrase: «correct horse battery staple»\n",
    "  password: «123456» # weak",
    "- name: DB_PASSWORD\n  value: «swordfish»\n",
    '[{"name": "API_KEY", "value": "«abc123»"}]',
    "spring.datasource.password=«s3cret»",
    'password: str = "«hunter2»"',
    'os.environ["DB_PASSWORD"] = "«hunter2»"',
    "connect(user='ann', password='«hunter2»')",
    "postgres://app:«PASSWORD»@db.test/shop",
    "redis://:«p%40ss@1»@cache.test:6379",
    "https://«f3a9c1e5b7d2468013579bdf»@git.test/a.git",
    "Server=db.test;User Id=sa;Password=«swordfish»;Encrypt=true",
    "host=db.test password=«hunter2» dbname=shop",
    "https://api.test/?api_key=«abc123»&page=2",
    "curl -H 'Authorization: Bearer «abc123def»' https://api.test",
    'curl -H "X-Api-Key: «abc123»" https://api.test',
    "curl -s \\\n -u ann:«swordfish» https://api.test",
    "Authorization: Basic «YW5uOmh1bnRlcjI=»\r\nAccept: */*",
    "Cookie: «session=f3a9c1e5b7d2; theme=dark»",
    "deploy --password «swordfish» --token=«f3a9c1e5b7d24680» --yes",
    '["deploy", "--api-key", "«abc123»"]',
    "mysql -u root -p«swordfish» shop",
    "ALTER USER ann WITH PASSWORD '«swordfish»';",
    "CREATE USER ann IDENTIFIED BY '«swordfish»';",
    "machine git.test login ann password «hunter2»",
    "My password is «hunter2». Log in.",
    "Your API key: «abc123xyz».",
    "**Password:** `«hunter2»`",
    '{"access_token": "«abc»", "password": "«x»", "expires_in": 60}',
    "{'clientSecret': '«abc»', 'sync_password': '«x»', 'pagerduty_api_key': '«abc»'}",
    '{"password": "«pa\\"ss wörd»"}',
    "<SecretAccessKey>«wJalr/K7»</SecretAccessKey><ns:SessionToken>«FwoG+Z»</ns:SessionToken>",
    '<input name="password" value="«swordfish»">',
]
KEPT = [
    'password = os.environ["DB_PASSWORD"]',
    "const apiKey = process.env.API_KEY;",
    "def login(user: str, password: str, token: Token | None = None):",
    "  password: SecretStr\n  api_key: Optional[str] = None\n  private_key: PKCS7PrivateKey\n",
    "function hash(password: Uint8Array) { return {password:!0,token:e.token||n} }",
    "Create an API key: https://keys.test/new?team=7",
    "connect(password=password, api_key=key, token=get_token())",
    "def log_in(pw):\n    self.password = pw\n    password = pw\n",
    "  password: pw,\n",
    'if password == "": password = getpass("Password: ") or input("Token: ")',
    'url = f"postgres://app:{password}@db.test"',
    'headers = {"Authorization": f"Bearer {token}"}',
    "DB_PASSWORD=${DB_PASSWORD}\nAPI_KEY=$KEY\nSECRET=\nJWT_SECRET=$(cat s)\npassword: {{ x }}",
    '{"auth": "Token expired"} or Authorization: Basic authentication is off',
    "curl -H 'Authorization: Bearer $TOKEN' -u ann:$PASS https://api.test",
    "API_KEY=<your key>\nOPENAI_API_KEY=your-api-key-here\nPASSWORD=********",
    "DB_PASSWORD_FILE=/run/secrets/db\nPWD=/home/ann\nGOOGLE_CREDENTIALS=/home/ann/key.json",
    '{"next_page_token": "CiAKGjBpNDd2Nmp2Zml2cXRw", "pageToken": "f3a9c1e5b7d24680"}',
    '{"cache_key": "f3a9c1e5b7d24680", "key": "f3a9c1e5b7d24680", "max_tokens": "100"}',
    '{"password": "This field is required.", "credentials": "same-origin", "secret": true}',
    '{"password": "Password", "api_key": "OPENAI_API_KEY", "has_password": "ann"}',
    "password: The user's password.\nThe password is wrong. Ask for a bearer token.",
    "usage: deploy [--password PASSWORD]. Use the --password option.",
    "http://db.test:5432/a@b and postgres://user:password@host/db",
    "The secretary: Ann. The first pass: 2026-01-02. A monkey: f3a9c1e5b7d24680",
]
WRAPPED = [str, lambda text: json.dumps({"out": text}), lambda text: json.dumps(json.dumps(text))]


@pytest.mark.parametrize("wrap", WRAPPED)
@pytest.mark.parametrize("text", HIDDEN)
def test_a_named_secret_is_masked_and_nothing_else(text, wrap):
    assert stored(wrap(re.sub("[«»]", "", text))) == wrap(re.sub("«.*?»", "#", text))


@pytest.mark.parametrize("wrap", WRAPPED)
@pytest.mark.parametrize("text", KEPT)
def test_code_and_prose_stay(text, wrap):
    assert stored(wrap(text)) == wrap(text)


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        (
            "password",
            "password PGPASSWORD sync_password DB_PASS newPassword2 password_confirmation",
        ),
        ("key", "pagerduty_api_key next_api_token SecretAccessKey apikey X-Api-Key API_KEY_PROD"),
        ("doubtful", "token GITHUB_TOKEN stripe_key cursor_ide_token"),
        (None, "nextPageToken sync_token max_tokens key issue_key secretary password_file author"),
    ],
)
def test_the_words_of_a_name_decide(kind, names):
    assert {name: secrecy(name) for name in names.split()} == dict.fromkeys(names.split(), kind)


def kept(*args, **fields):
    return Redactor(Settings()).redact(step(*args, **fields))


ARGUMENTS = {"password": "pw1", "headers": {"Authorization": "Bearer canary1"}, "user": "ann"}
TEXT = json.dumps(ARGUMENTS)


def in_pieces():
    first = {"index": 0, "id": "c", "function": {"name": "f", "arguments": ""}}
    rest = ({"index": 0, "function": {"arguments": TEXT[n : n + 3]}} for n in range(0, 99, 3))
    return sse(*(chunk(tool_calls=[piece]) for piece in (first, *rest)))


@pytest.mark.parametrize(
    ("answer", "url"),
    [
        (in_pieces(), "https://llm.test/v1/chat/completions"),
        ({"content": [{"type": "tool_use", "id": "c", "name": "f", "input": ARGUMENTS}]}, MESSAGES),
        (
            {
                "candidates": [
                    {"content": {"parts": [{"functionCall": {"name": "f", "args": ARGUMENTS}}]}}
                ]
            },
            "https://llm.test/v1beta/models/m:generateContent",
        ),
    ],
)
def test_a_models_call_is_masked(answer, url):
    [call] = kept(ask(user("Hi"), max_tokens=5, contents=[]), answer, url).response.tool_calls
    said = re.sub(r"\[REDACTED:\w+\]", "#", json.dumps(call.args))
    assert said == TEXT.replace("pw1", "#").replace("canary1", "#")


@pytest.mark.parametrize("text", HIDDEN)
def test_an_open_stream_shows_no_start_of_a_secret(text):
    start = text.index("«")
    plain = re.sub("[«»]", "", text)
    for end in range(start + 1, text.index("»")):
        so_far = kept(ask(user("Hi")), streamed("Words. " * 9 + "\n", plain[:end]), ending="open")
        assert plain[:start][-5:] + plain[start] not in so_far.response.text


def test_a_secret_is_masked_where_it_is_repeated_with_no_name():
    assert stored("Try hunter2, not hunter22.\nDB_PASSWORD=hunter2") == (
        "Try #, not hunter22.\nDB_PASSWORD=#"
    )
    assert stored("image: postgres\nPOSTGRES_PASSWORD=postgres") == (
        "image: postgres\nPOSTGRES_PASSWORD=#"
    )


def test_the_secrets_of_the_environment_and_of_dotenv_are_masked(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_text("\ufeffSMTP_PASSWORD='sword fish'\r\nREGION=eu-west-1\r\n")
    monkeypatch.setenv("ACME_API_TOKEN", "acme-7f3a9c")
    monkeypatch.setenv("DATABASE_URL", "postgres://app:f3a9c1e5@db.test")
    monkeypatch.setenv("OTHER_API_KEY", "test")
    text = "A test in eu-west-1 with acme-7f3a9c, f3a9c1e5 and sword fish"
    assert stored(text) == "A test in eu-west-1 with #, # and #"


def test_the_answer_of_a_security_token_service():
    xml = b"<R><SecretAccessKey>canary/1</SecretAccessKey><SessionToken>%b</SessionToken></R>"
    called = exchange(b"", xml % (b"canary+2" * 99), "https://sts.test/")
    assert b"canary" not in Redactor(Settings()).redact(decode(called)).exchange.response_body


def test_the_tokens_among_probabilities_are_no_secret():
    words = ["f3a9c1", "e5b7d2", "4680"]
    chunks = [chunk(content=word) for word in words]
    for each, word in zip(chunks, words, strict=True):
        each["choices"][0]["logprobs"] = {"content": [{"token": word, "logprob": 0}]}
    assert kept(ask(user("Hi")), sse(*chunks)).response.text == "".join(words)


@pytest.mark.slow
def test_pythons_own_source_stays_as_it_is():
    """The one mask is of a docstring's example password."""
    library = Path(sysconfig.get_path("stdlib"))
    apart = {"test", "tests", "idle_test", "site-packages"}
    files = [
        each for each in library.rglob("*.py") if apart.isdisjoint(each.relative_to(library).parts)
    ]
    sources = {str(each.relative_to(library)): each.read_text("utf-8") for each in files}
    masked = {name for name, text in sources.items() if Redactor(Settings()).text(text) != text}
    assert len(files) > 500 and masked <= {"urllib/request.py"}
