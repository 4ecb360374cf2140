"""Reads config files, expands their variables and checks them into frozen settings."""
