"""Edits config files, ours and the clients', and leaves every other byte as it was."""
