"""The proxy as an HTTP service: the transport, authentication, limits, metrics and draining."""
