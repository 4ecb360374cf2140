"""The tools that the proxy answers by itself. A new one gets a file, and a line in `core.py`."""
