"""Moves a client's servers behind the proxy, and gives them back.

A *site* is one table of servers in one of a client's files. A *scope* is the user's sites, or one
project's. A *native* entry is a server as the client writes it; an *entry* is one in the proxy's
config. The *registration* is the native entry that starts the proxy. A *guard* is a rule, hook or
switch in the client that names a server or its tools, and so stops matching once the server has
moved. A guard is *carried* into a key of the entry, or else it *holds* the server in the client.
"""
