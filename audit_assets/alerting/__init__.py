"""Decides when a rule is breached, from frames alone."""
