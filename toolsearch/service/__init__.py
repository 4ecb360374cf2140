"""The proxy as an HTTP service: who may ask, how much, and how it is watched and stopped.

The `Gate` turns a request's token into a `Badge`: an identity and its profile. An admitted request
is a `Visit` until its response ends. A *stream* is a visit that only waits for changes.
"""
