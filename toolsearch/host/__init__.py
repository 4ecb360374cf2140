"""The background host: one process that holds what a user's windows can safely share.

That is the embedding model, and the servers that are marked `shared`. `sharing/` is the windows'
side of it.
"""
