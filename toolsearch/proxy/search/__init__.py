"""Searching a snapshot: its index is built in the background, and improved by use."""
