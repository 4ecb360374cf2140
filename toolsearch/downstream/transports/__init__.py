"""Moves messages to one server: a child process on stdio, or an HTTP endpoint."""
