"""Keeps each agent's standing: demotions, decisions, and the file that runtimes read."""
