"""A window's way to the background host. It needs only the standard library, as a relay does.

A *window* is one process of ours that serves one client, or one command. A *link* is a window's
connection to the host, for one purpose: the model, one shared server, or the status.
"""
