"""MCP as plain dictionaries, for both sides of the proxy.

Two *eras* are in use. *Legacy* revisions open with `initialize` and keep a session. The *modern*
one, 2026-07-28, carries version and capabilities in every request.

Messages stay dictionaries so that unknown fields survive. Nothing here imports the SDK, which takes
longer to load than some clients wait.
"""
