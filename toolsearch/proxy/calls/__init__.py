"""A tool call from its name to its record. `pipeline.py` lists the stages in order."""
