"""Builds the alerts, tells people of them, and records what they answer."""
