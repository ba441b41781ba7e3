"""Rehearses an agent on cases, with its tools answered from their recordings."""
