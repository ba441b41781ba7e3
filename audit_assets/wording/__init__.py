"""Answers in words, the same on screen, on a page and in a file."""
