"""Moves a client's servers behind the proxy, and gives them back.

A *server table* is one table of servers in one of a client's files. A *scope* is the user's tables,
or one project's. A *native* entry is a server as the client writes it; an *entry* is one in the
proxy's config. The *registration* is the native entry that starts the proxy. A *client rule* is a
permission, hook or switch in the client that names a server or its tools, and so stops matching
once the server has moved. Such a rule is *migrated* into a key of the entry, or else it *holds* the
server in the client.
"""
