"""Reaches the servers behind the proxy.

A *transport* moves messages, to a child process or an HTTP endpoint. A *session* is one
conversation over one transport. A *supervisor* starts, restarts and stops one server's sessions,
and a *connection* queues clients' requests for it. The *pool* holds a connection for each server
and identity.
"""
