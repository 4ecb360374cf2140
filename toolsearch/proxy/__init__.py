"""The proxy itself, whatever carries its requests.

The *core* is what all clients share: servers, store, index and the current *snapshot*. A
*session* is what belongs to one client. Every *tool call* is handed to a session and passes the
stages of the *pipeline*. A *built-in* is a tool that the proxy answers by itself.
"""
