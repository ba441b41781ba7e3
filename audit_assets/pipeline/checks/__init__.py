"""The checks on the lake and on its feed."""
