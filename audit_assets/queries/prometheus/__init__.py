"""The main figures as Prometheus text."""
