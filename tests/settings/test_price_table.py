"""The user's own prices come from config.toml, and reach every source."""

import pytest

from tests.support.places import RECORDINGS
from tests.support.running import cli, convert
from tests.support.spans import one
from tests.support.transcripts import MODEL, Writer


@pytest.fixture
def config(home):
    (home / "bridge").mkdir(exist_ok=True)
    return home / "bridge" / "config.toml"


def test_an_unknown_model_has_no_cost_until_the_user_gives_its_price(tmp_path, config):
    session = Writer(tmp_path).round()
    session.path.write_text(session.path.read_text().replace(MODEL, "house-1.5", 1))
    spans = convert(session.path)
    whole = one(spans, "invoke_agent claude-code")
    assert "otel_bridge.cost_usd" not in one(spans, "chat house-1.5").attributes
    assert whole["otel_bridge.usage.unpriced_calls"] == 1
    assert whole["otel_bridge.usage.cost_usd"] == one(spans, f"chat {MODEL}")["otel_bridge.cost_usd"] == 0.00045

    config.write_text('[prices."House-1.5"]\ninput = 2\noutput = 10.5\n')
    spans = convert(session.path)
    assert one(spans, "chat house-1.5")["otel_bridge.cost_usd"] == 0.000305
    assert one(spans, "chat house-1.5")["otel_bridge.cost_source"] == "config"
    assert one(spans, f"chat {MODEL}")["otel_bridge.cost_source"] == "genai-prices"


@pytest.mark.parametrize("recording", ["claude-code/subagent/projects", "ag-ui"])
def test_the_prices_reach_each_source(config, recording):
    calls = [span for span in convert(RECORDINGS / recording) if span.get("gen_ai.usage.input_tokens")]
    models = {span.id: span.get("gen_ai.response.model") or span.get("gen_ai.request.model") for span in calls}
    config.write_text("".join(f'[prices."{model}"]\ninput = 1000\noutput = 0\n' for model in set(models.values())))
    priced = [span for span in convert(RECORDINGS / recording) if models.get(span.id)]
    assert priced
    for span in priced:
        assert span["otel_bridge.cost_usd"] == pytest.approx(span["gen_ai.usage.input_tokens"] / 1000)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("prices = 3", "must be tables in config.toml"),
        ("[prices]\ninput = 3", "has 'input' outside the table of a model"),
        ("[prices.own]\ninput = 3", "lacks the output price of 'own'"),
        ("[prices.gpt-4.1]\ninput = 3\noutput = 4", "Put a name with a dot in quotes"),
        ("[prices.own]\ninput = 3\nouput = 4", "has an unknown key for 'own', 'ouput'"),
        ('[prices.own]\ninput = 3\noutput = 4\ncontent = "full"', "Other settings must stand above the first table"),
        ('[prices.own]\ninput = "$3"\noutput = 4', "for input of 'own'"),
        ("[prices.own]\ninput = 3\noutput = -4", "for output of 'own'"),
        ("[prices.own]\ninput = nan\noutput = 4", "for input of 'own'"),
    ],
)
def test_a_mistake_names_its_cause_and_its_place(tmp_path, config, text, cause):
    config.write_text(text)
    result = cli("report", Writer(tmp_path).round().path)
    assert result.status != 0
    assert f"prices in {config}" in " ".join(result.err.split())
    assert cause in " ".join(result.err.split())


def test_install_keeps_the_table_and_saves_its_settings_above_it(tmp_path, config):
    config.write_text(f'[prices."{MODEL}"]\ninput = 0\noutput = 0\n')
    assert cli("install", "--content", "summary").status == 0
    spans = convert(Writer(tmp_path).round(calls=0).path)
    assert one(spans, f"chat {MODEL}")["otel_bridge.cost_usd"] == 0
    assert one(spans, "invoke_agent claude-code")["otel_bridge.summary"] == "Do it."
