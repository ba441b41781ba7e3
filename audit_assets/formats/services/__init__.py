"""Providers' own logs of requests, and the sessions that agent frameworks save."""

from audit_assets.formats.services import adk, batches, bedrock, openai_agents, pydantic_ai

READERS = (bedrock.READER, batches.READER, openai_agents.READER, adk.READER, pydantic_ai.READER)
