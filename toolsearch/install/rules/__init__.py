"""Keeps a client's rules in force once its servers are behind the proxy."""
