"""The stages, what is stale, and how a run goes. The CLI and Dagster are both thin layers over this."""
