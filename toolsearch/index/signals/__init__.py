"""What a score takes into account beside words and meaning."""
