"""What the proxy knows of its servers, and how that becomes the current snapshot."""
