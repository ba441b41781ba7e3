"""The pages that the report has no section for."""
