"""Times `agent-audit` beside the tools an analyst would use instead. Run `python -m benchmarks --help`."""
