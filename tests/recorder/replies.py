"""One reply as each API sends it, whole and as a stream: 1,000 tokens in, 600 of them read from the cache, 50 out."""

_GPT, _CLAUDE = "gpt-4o-2024-08-06", "claude-sonnet-4-5-20250929"

_CHAT_USAGE = {
    **{"prompt_tokens": 1000, "completion_tokens": 50, "total_tokens": 1050},
    "prompt_tokens_details": {"cached_tokens": 600},
    "completion_tokens_details": {"reasoning_tokens": 20},
}
_CHAT = {"id": "c", "object": "chat.completion", "created": 1, "model": _GPT, "usage": _CHAT_USAGE}
_CHUNK = _CHAT | {"object": "chat.completion.chunk", "usage": None}
CHAT = _CHAT | {
    "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Hello"}}]
}
CHAT_EVENTS = [
    _CHUNK | {"choices": [{"index": 0, "delta": {"role": "assistant", "content": "Hel"}}]},
    _CHUNK | {"choices": [{"index": 0, "delta": {"content": "lo"}, "finish_reason": "stop"}]},
    _CHUNK | {"choices": [], "usage": _CHAT_USAGE},
]

_PART = {"type": "output_text", "text": "Hello", "annotations": []}
_ITEM = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [_PART]}
_AT = {"item_id": "m", "output_index": 0, "content_index": 0, "logprobs": [], "sequence_number": 0}
RESPONSE = {"id": "r", "object": "response", "model": _GPT, "status": "completed", "output": [_ITEM]} | {
    "usage": {
        **{"input_tokens": 1000, "output_tokens": 50, "total_tokens": 1050},
        "input_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 20},
    }
}
RESPONSE_EVENTS = [
    {"type": "response.created", "response": RESPONSE | {"status": "in_progress", "output": [], "usage": None}},
    {"type": "response.output_item.added", "item": _ITEM | {"content": []}, **_AT},
    {"type": "response.content_part.added", "part": _PART | {"text": ""}, **_AT},
    {"type": "response.output_text.delta", "delta": "Hello", **_AT},
    {"type": "response.completed", "response": RESPONSE},
]

_USAGE = {
    **{"input_tokens": 100, "cache_read_input_tokens": 600, "cache_creation_input_tokens": 300, "output_tokens": 50},
    "cache_creation": {"ephemeral_5m_input_tokens": 100, "ephemeral_1h_input_tokens": 200},
    "service_tier": "standard",
}
MESSAGE = {"id": "m", "type": "message", "role": "assistant", "model": _CLAUDE, "stop_reason": "end_turn"} | {
    "content": [{"type": "text", "text": "Hello"}],
    "usage": _USAGE,
}
_BEGUN = MESSAGE | {"content": [], "stop_reason": None, "usage": _USAGE | {"output_tokens": 1}}
MESSAGE_EVENTS = [
    {"type": "message_start", "message": _BEGUN},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hel"}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "lo"}},
    {"type": "content_block_stop", "index": 0},
    {
        "type": "message_delta",
        "delta": {"stop_reason": "end_turn"},
        "usage": {"input_tokens": None, "output_tokens": 50},
    },
    {"type": "message_stop"},
]

REPLIES = {"chat": (CHAT, CHAT_EVENTS), "responses": (RESPONSE, RESPONSE_EVENTS), "messages": (MESSAGE, MESSAGE_EVENTS)}
