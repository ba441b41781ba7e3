"""The report and the browser."""
