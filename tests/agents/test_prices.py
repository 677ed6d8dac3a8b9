"""List prices come from `genai-prices`, and `price` overrides them."""

import subprocess
import sys

import pytest
from known_prices import DOLLARS_PER_MILLION, LONG_PROMPTS

from bench.agents.prices import Extras, cost_of, cost_of_calls, has_price
from bench.experiment.schema.fields import Price
from bench.store.records import Tokens

MILLION = 1_000_000


def rate(field, model, price=None, **options):
    return cost_of(Tokens(**{field: MILLION}), model, price, **options)


@pytest.mark.parametrize("model", DOLLARS_PER_MILLION)
def test_every_claude_model_has_claude_codes_price(model):
    input_rate, output_rate, read_rate = DOLLARS_PER_MILLION[model]
    threshold, surcharge = LONG_PROMPTS.get(model, (200_000, 1))
    for name, price in [
        (model, None),
        (f"{model}-20260101", None),
        (model, Price(input=input_rate, output=output_rate)),
    ]:
        rates = [rate(field, name, price) for field in ("input", "output", "cache_read", "cache_write")]
        assert rates == pytest.approx([input_rate, output_rate, read_rate, 1.25 * input_rate])
        extras = Extras(hour_cache_writes=MILLION, searches=3)
        assert rate("cache_write", name, price, extras=extras) == pytest.approx(2 * input_rate + 0.03)

        for sent, factor in [(threshold, 1), (threshold + 1, surcharge), (900_000, surcharge)]:
            call = Tokens(input=sent - 3000, cache_read=2000, cache_write=1000, output=500)
            assert cost_of_calls([Tokens(), call], name, price) == pytest.approx(factor * cost_of(call, name, price))


@pytest.mark.parametrize(
    ("model", "base_url", "input_rate"),
    [
        ("global.anthropic.claude-opus-5-5", None, 4),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", None, 1.1),  # Bedrock charges more for a region
        ("bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0", None, 1.1),
        ("arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-opus-5-5-v1:0", None, 4.4),
        ("claude-haiku-4-5@20251001", None, 1),
        ("vertex_ai/claude-fable-5-1@20260101", None, 10),
        ("anthropic/claude-sonnet-5", None, 2),
        ("openrouter/anthropic/claude-haiku-4.5", None, 1),
        ("company-claude-opus-5.5", "https://gateway.example.com", 4),
        ("gpt-5", None, 1.25),
        ("openai/gpt-5", "https://gateway.example.com/v1", 1.25),
        ("meta-llama/llama-3.3-70b-instruct", "https://openrouter.ai/api/v1", 0.59),
    ],
)
def test_a_providers_id_gets_its_price(model, base_url, input_rate):
    assert rate("input", model, base_url=base_url) == pytest.approx(input_rate)


@pytest.mark.parametrize(
    "model",
    [
        "deepseek-r1:7b",
        "gpt-oss-20b",
        "openai/gpt-oss-20b",
        "meta-llama/llama-3.3-70b-instruct",
        "claude-sonnet-5-9",
        "",
    ],
)
def test_an_open_model_on_an_unlisted_host_or_an_unknown_one_has_no_price(model):
    assert not has_price(model, None, "http://localhost:11434/v1")


def test_a_price_overrides_the_list_and_keeps_its_discount_on_cache_reads():
    assert rate("input", "gpt-5", Price(input=7, output=9)) == 7
    assert rate("cache_read", "gpt-5", Price(input=7, output=9, cache_read=3)) == 3
    assert rate("cache_read", "unlisted", Price(input=7, output=9)) == pytest.approx(0.7)
    assert rate("cache_read", "us.anthropic.claude-opus-5-5-v1:0", Price(input=4, output=20)) == pytest.approx(0.2)


def test_the_list_is_loaded_only_for_a_price_and_opens_no_connection():
    code = """
import sys, threading
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and print(event))
import bench.workflows.run
from bench.agents.prices import has_price
print("genai_prices" in sys.modules, "openai" in sys.modules, has_price("gpt-5", None), threading.active_count())
"""
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output == "False False True 1\n"
