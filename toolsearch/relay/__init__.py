"""`toolsearch wrap`: stands in for one stdio server, and starts it on first use.

Until the server is needed, the relay answers the handshake and the lists from a saved listing. Then
it starts the server with the client's own handshake, and passes lines as they are. It translates
nothing, since its client and server suited each other before the relay came between them.

A window runs one relay for each server, so size matters. An idle relay imports neither `typing` nor
`subprocess`, and no relay imports asyncio, click or msgspec.

The *server's end* is where lines for the server go. A *session* is one run of the server.
"""
