"""The proxy itself, whatever carries its requests.

The *core* is what all clients share. Its *registry* knows the servers, and publishes the current
*snapshot* of their tools, which its *searcher* ranks. A *session* is what belongs to one client.
Every *tool call* passes the stages of the *pipeline*. A *built-in* is a tool that the proxy answers
by itself.
"""
