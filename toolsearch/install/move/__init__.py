"""Moves servers from a client's files into the proxy's config, and back."""
