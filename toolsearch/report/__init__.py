"""What `toolsearch bench` measures, and its output as text, JSON and an HTML page."""
