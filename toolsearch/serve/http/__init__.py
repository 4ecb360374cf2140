"""The Streamable HTTP transport, for clients of both eras. `service` puts it on a port."""
