"""What a score takes into account beside words and meaning, and whether the best is weak."""
