"""What log shippers put around an application's lines. It is taken off before any reader sees them."""
