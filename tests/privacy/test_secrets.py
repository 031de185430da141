"""Ordinary ways to write a secret are masked, and text that only looks like them stays.

The two files of forms are model-labelled. Each has one form a line, with `⏎` for a line break and `@@` for the secret.
"""

from pathlib import Path

import pytest

from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level
from otel_bridge.privacy.secrets import Masker

GENERATED = "Zq7x9Lm4Kp7Wv2RtB3nH"
HEX = "0f3a9c1e" * 8

mask = Masker().mask


def forms(name):
    lines = Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()
    return [line.replace("⏎", "\n") for line in lines]


@pytest.mark.parametrize("secret", [GENERATED, "Winter2026!x", "hunter22"])
def test_ordinary_ways_to_write_a_secret(secret):
    texts = [form.replace("@@", secret, 1) for form in forms("secret_forms.txt")]
    assert [text for text in texts if secret[:6] in mask(text)] == []


def test_harmless_look_alikes_stay():
    assert [mask(text) for text in forms("harmless_forms.txt") if mask(text) != text] == []


def test_masking_again_changes_nothing():
    """A journal holds masked text, which is masked again when its span is made."""
    masked = [mask(form.replace("@@", GENERATED, 1)) for form in forms("secret_forms.txt")]
    assert [text for text in masked if mask(text) != text] == []


# The parts are joined in the test, so that scanners for leaked keys do not stop at this file.
@pytest.mark.parametrize(
    ("prefix", "rest"),
    [
        ("sk-", HEX[:32]),
        ("pplx-", GENERATED * 2),
        ("glcbt-", GENERATED),
        ("dapi", HEX[:32]),
        ("dp.pt.", GENERATED * 2),
        ("lin_api_", GENERATED * 2),
        ("123456789:AA", GENERATED * 2),
        ("AKIA", f"ZQ7XZQ7XZQ7XZQ7X,{GENERATED * 2}"),
        ("$2b$12$", GENERATED * 2),
    ],
)
def test_a_token_is_known_by_its_form(prefix, rest):
    assert mask(f"found {prefix}{rest} here") == "found [masked] here"


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("PASS=abc ./run --fast", "PASS=[masked] ./run --fast"),
        ('{"token": "abc", "n": 1}', '{"token": "[masked]", "n": 1}'),
        ("https://x.example/?token=abc&page=2", "https://x.example/?token=[masked]&page=2"),
        ("Server=db;Pwd=a b;Port=1", "Server=db;Pwd=[masked];Port=1"),
        ("password: correct horse staple # old\nuser: ada", "password: [masked] # old\nuser: ada"),
        ("password: |\n  one\n  two\nuser: ada", "password: |\n  [masked]\nuser: ada"),
        ("sshpass -p abc ssh -p 22 host", "sshpass -p [masked] ssh -p 22 host"),
        ("mysql -pabc shop && mkdir -pv out", "mysql -p[masked] shop && mkdir -pv out"),
        ("My password is swordfish.", "My password is [masked]"),
        (f"TOKEN={'a1' * 5000} next", "TOKEN=[masked] next"),
    ],
    ids=lambda text: text[:30],
)
def test_the_whole_value_is_masked_and_no_more(text, masked):
    assert mask(text) == masked


@pytest.mark.parametrize(
    ("tree", "masked"),
    [
        ({"SECRET_KEY_BASE": "abc", "password": 1234}, {"SECRET_KEY_BASE": "[masked]", "password": "[masked]"}),
        ({"name": "DB_PASSWORD", "value": "abc"}, {"name": "DB_PASSWORD", "value": "[masked]"}),
        ({"key": GENERATED}, {"key": "[masked]"}),
        (["deploy", "--token", "abc", "now"], ["deploy", "--token", "[masked]", "now"]),
        (["redis-cli", "-a", "a b", "ping"], ["redis-cli", "-a", "[masked]", "ping"]),
        ([["X-Api-Key", "abc"]], [["X-Api-Key", "[masked]"]]),
    ],
)
def test_a_secret_in_nested_data(tree, masked):
    assert ContentPolicy(Level.FULL).masked_tree(tree) == masked


def test_harmless_nested_data_stays():
    tree = {"time_to_first_token": 0.16, "key": "Enter", "has_password": True, "required": ["password", "email"]}
    assert ContentPolicy(Level.FULL).masked_tree(tree) == tree


@pytest.mark.parametrize("unit", ["-", "+--", " ", "curl ", "://a:", "eyJ", "sk-", "password={a", "a.key."])
def test_a_secret_is_found_after_a_long_run_that_almost_matches(unit):
    """A search that started again at each unit would take minutes here."""
    assert mask(unit * (100_000 // len(unit)) + "\nTOKEN=abc").endswith("\nTOKEN=[masked]")
