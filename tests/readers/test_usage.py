import pytest

from audit_assets.readers.record import Record
from audit_assets.readers.usage import set_usage
from audit_assets.tables.vocabulary import Kind

# Each is the same call: 1,000 in, of which 600 read from cache, and 300 out, of which 200 reasoning where it is told.
USAGES = {
    "openai chat": {
        "prompt_tokens": 1000,
        "completion_tokens": 300,
        "prompt_tokens_details": {"cached_tokens": 600},
        "completion_tokens_details": {"reasoning_tokens": 200},
    },
    "openai responses": {"input_tokens": 1000, "output_tokens": 300, "input_tokens_details": {"cached_tokens": 600}},
    "anthropic": {
        "input_tokens": 300,
        "cache_read_input_tokens": 600,
        "cache_creation_input_tokens": 100,
        "output_tokens": 300,
    },
    "anthropic through litellm": {"prompt_tokens": 1000, "cache_read_input_tokens": 600, "completion_tokens": 300},
    "gemini": {
        "promptTokenCount": 950,
        "toolUsePromptTokenCount": 50,
        "cachedContentTokenCount": 600,
        "candidatesTokenCount": 100,
        "thoughtsTokenCount": 200,
    },
    "bedrock": {"inputTokens": 300, "cacheReadInputTokens": 600, "cacheWriteInputTokens": 100, "outputTokens": 300},
    "langchain": {"input_tokens": 1000, "output_tokens": 300, "input_token_details": {"cache_read": 600}},
    "cache larger than input": {"prompt_tokens": 400, "cached_tokens": 600, "completion_tokens": "300"},
    "reasoning proved apart by the total": {
        "prompt_tokens": 1000,
        "cached_tokens": 600,
        "completion_tokens": 200,
        "reasoning_tokens": 100,
        "total_tokens": 1300,
    },
}


@pytest.mark.parametrize("usage", USAGES.values(), ids=USAGES)
def test_totals_include_their_parts_exactly_once(usage):
    record = Record("", Kind.LLM_CALL)
    set_usage(record, usage)
    assert (record.input_tokens, record.cache_read_tokens, record.output_tokens) == (1000, 600, 300)


def test_what_is_not_stated_stays_unknown():
    record = Record("", Kind.LLM_CALL)
    set_usage(record, {"completion_tokens": 3, "prompt_tokens_details": None})
    assert (record.input_tokens, record.cache_read_tokens, record.output_tokens) == (None, None, 3)
