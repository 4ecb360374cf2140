"""What each of Claude Code's extensions costs: *resident* in every request, or *on demand*."""
