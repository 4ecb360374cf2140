"""The proxy as an HTTP service: who may ask, how much, and how it is watched and stopped."""
