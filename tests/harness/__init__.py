"""Real processes for tests: the proxy, its servers, and clients that share no code with it."""
