"""What the proxy and the relay both need for a server that is a child process.

The relay must stay small, so these modules import neither asyncio nor msgspec.
"""
