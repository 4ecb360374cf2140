"""Reaches the servers behind the proxy.

A *link* moves messages: a child process or an HTTP endpoint. A *session* is one conversation over
one link. A *connection* outlives its sessions: it starts, restarts and stops them. The *pool*
holds a connection for each server and identity.
"""
