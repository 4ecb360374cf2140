"""Each client's own files: moving its servers behind the proxy and back, and auditing it.

A *site* is one object of servers in one of a client's files. A *scope* is the user's sites, or one
project's. A *native* entry is a server as the client writes it; an *entry* is one of ours. A
*guard* is anything in the client that names a server or its tools, and so stops matching once the
server has moved. The *registration* is the native entry that starts the proxy.
"""
