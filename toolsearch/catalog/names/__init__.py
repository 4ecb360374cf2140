"""The names under which tools are listed, and finding a tool by any of its names."""
