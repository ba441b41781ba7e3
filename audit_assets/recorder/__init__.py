"""Code that is safe to run inside an agent's own process: it imports only the standard library."""
