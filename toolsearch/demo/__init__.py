"""The demo: real servers made of the standard library's pure functions, and a client for them."""
