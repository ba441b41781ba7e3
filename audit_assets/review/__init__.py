"""Chooses sessions for people to read, and learns from their labels."""
