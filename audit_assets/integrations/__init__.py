"""Talks to services that the user has configured."""
