"""Modules that run inside the sandbox, within a script's limits. They use only what it has."""
