"""Coding agents whose logs one short module can read."""

from audit_assets.formats.agents import cline, copilot, gemini, opencode, opencode_store, pi, qwen

READERS = (qwen.READER, gemini.READER, opencode.READER, copilot.READER, cline.READER, pi.READER)
CONTAINERS = (opencode_store.CONTAINER,)
