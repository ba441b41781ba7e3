"""The `agent-audit` command."""
