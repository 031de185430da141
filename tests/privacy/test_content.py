"""Each content level lets out what it says, and no secret."""

import json

import pytest

from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level
from otel_bridge.privacy.secrets import Masker
from tests.support.running import cli, convert
from tests.support.sink import Reply
from tests.support.spans import one
from tests.support.stored import stored_bytes
from tests.support.transcripts import Writer

CANARY = "Zq7canary4Xw9Lm2Rt8Vb5Nk3Hs6Jd1Fg0PyEc"
# Joined here, so that scanners for leaked keys do not stop at this file.
PLANTED = [
    template.replace("*", CANARY)
    for template in (
        *(f"{prefix}*" for prefix in ("sk-ant-api03-", "sk-", "ghp_", "github_pat_", "glpat-", "xoxb-", "AIza", "hf_")),
        "sk_" + "live_*",
        "eyJhbGciOiJIUzI1NiJ9.*.*",
        "-----BEGIN RSA " + "PRIVATE KEY-----\n*\n-----END RSA PRIVATE KEY-----",
        "git remote add origin https://*@git.example/shop.git",
        "origin\thttps://dev:*@git.example/shop.git (fetch)",
        "postgres://app:p/*@db.example/shop",
        "https://api.example/v1?user=1&access_token=*",
        "https://blob.example/a?sv=1&sig=*",
        "curl -H 'Authorization: Basic *' https://api.example",
        "curl -u dev:* https://api.example",
        "Cookie: a=1; session=*",
        "Bearer *",
        "export AWS_SECRET_ACCESS_KEY=*",
        'DB_PASSWORD="two words *" ./run',
        '{"apiKey": "*"}',
        '"{\\"client_secret\\": \\"*\\"}"',
        "password: *",
        "deploy --token *",
        "mysql -u root -p*",
    )
]


def plant(folder, secret):
    session = Writer(folder)
    session.prompt(f"{'word ' * 36}{secret}")  # across the end of the summary
    session.call(command=secret, result=secret, failed=True)
    session.call("WebFetch", url=secret, result=f"{'x ' * 29_490}{secret}", headers={"x-api-key": CANARY})
    session.call("Skill", skill=secret)
    session.stop(secret)


@pytest.mark.parametrize("level", ["none", "summary", "full"])
def test_planted_secrets_reach_no_export_outbox_or_message(tmp_path, home, sink, level):
    for secret in PLANTED:
        plant(tmp_path, secret)
    sink.answer = lambda request: Reply(401)
    results = [
        cli("import", tmp_path, "--content", level, "--output", "-"),
        cli("import", tmp_path, "--content", level, "--endpoint", sink.url),
        cli("show", tmp_path, "--all"),
        cli("report", tmp_path, "--json"),
        cli("check", tmp_path),
    ]
    stored = stored_bytes(home)
    assert b"execute_tool WebFetch" in stored
    assert "execute_tool WebFetch" in results[0].out
    everything = repr([results, sink.requests]) + stored.decode("latin-1")
    leak = everything.find(CANARY[:6])
    assert leak == -1, everything[max(leak - 60, 0) : leak + 20]


@pytest.mark.parametrize(
    "text",
    ["max_tokens=100", "sort_key: name", "git@git.example:shop.git", "https://example.com:8080/a@b", "task-manager-ui"],
)
def test_everyday_text_is_not_masked(text):
    assert Masker().mask(text) == text


def test_each_level_lets_out_what_it_says_and_no_more(tmp_path):
    session = Writer(tmp_path)
    session.prompt("PROMPT")
    session.call(command="ls ARGUMENT", result="RESULT")
    session.call(command="ls", result="ERROR", failed=True)
    session.stop("REPLY")

    def let_out(level):
        spans = repr(convert(tmp_path, "--content", level))
        return [word for word in ("PROMPT", "ARGUMENT", "ERROR", "RESULT", "REPLY", "/home/dev") if word in spans]

    assert let_out("none") == []
    assert let_out("summary") == ["PROMPT", "ARGUMENT", "ERROR"]
    assert let_out("full") == ["PROMPT", "ARGUMENT", "ERROR", "RESULT", "REPLY"]


def test_a_users_own_pattern_is_masked_in_names_too(tmp_path, monkeypatch):
    monkeypatch.setenv("OTELBRIDGE_MASK", r"ACME\d+")
    session = Writer(tmp_path)
    session.prompt("See ACME42")
    session.call("mcp__ACME42__get", id="ACME42")
    spans = convert(tmp_path, "--content", "full")
    call = one(spans, "execute_tool mcp__[masked]__get")
    assert json.loads(call["gen_ai.tool.call.arguments"]) == {"id": "[masked]"}
    assert one(spans, "invoke_agent claude-code")["otel_bridge.summary"] == "See [masked]"
    assert "ACME42" not in repr(spans)


@pytest.mark.parametrize(
    ("tool", "rest", "mask", "expected"),
    [
        ("read_file", "_1777072669373_{}", [], "read_file_1777072669373_1"),
        ("read_file", "__call_cf23e759_{}", [], "read_file__call_cf23e759_1"),
        ("read_file", "_1777072669373_{}", [r"\d{13}"], "read_file_[masked]_1"),
        ("read_file", "_1777072669373_{} password=Tr0ub4dor", [], "read_file_1777072669373_1 password=[masked]"),
        ("mcp_acme_find", "__call_cf23e759_{}", ["acme"], "mcp_[masked]_find__call_cf23e759_1"),
        ("AKIA" + "Q7" * 8, "__call_cf23e759_{}", [], "[masked]__call_cf23e759_1"),
    ],
)
def test_a_call_id_that_begins_with_its_tool_is_still_masked_once_the_tool_is_known(tool, rest, mask, expected):
    policy = ContentPolicy(Level.NONE, mask)
    for number in range(2):
        attributes = {"gen_ai.tool.name": tool, "gen_ai.tool.call.id": tool + rest.format(number)}
        policy.clean(attributes)
    assert attributes["gen_ai.tool.call.id"] == expected


def test_long_values_are_cut_and_json_stays_valid(tmp_path):
    session = Writer(tmp_path)
    session.prompt()
    session.call("Write", file_path="a", content="é" * 100_000, lines=list(range(50_000)), result="😀" * 50_000)
    call = one(convert(tmp_path, "--content", "full"), "execute_tool Write")
    assert call["otel_bridge.truncated"] == ["gen_ai.tool.call.arguments", "gen_ai.tool.call.result"]
    assert all(len(call[name].encode()) < 60_000 for name in call["otel_bridge.truncated"])
    assert json.loads(call["gen_ai.tool.call.arguments"])["file_path"] == "a"


@pytest.mark.parametrize("item", ["é" * 900, 2**62])
def test_a_list_stays_within_the_size_of_one_value(item):
    attributes = {"ids": [item] * 5000, "few": (item, item)}
    ContentPolicy(Level.NONE).clean(attributes)
    assert 1000 < len(json.dumps(attributes["ids"])) < 60_000
    assert list(attributes["few"]) == [item, item]


def test_cache_writes_can_go_under_their_newer_name(tmp_path, monkeypatch):
    session = Writer(tmp_path)
    session.prompt()
    session.respond(cache_creation_input_tokens=5)
    monkeypatch.setenv("OTELBRIDGE_CACHE_WRITE_NAME", "true")
    counts = {name: value for span in convert(tmp_path) for name, value in span.attributes.items() if ".cache_" in name}
    assert {name: value for name, value in counts.items() if name.startswith("gen_ai")} == {
        "gen_ai.usage.cache_write.input_tokens": 5
    }
