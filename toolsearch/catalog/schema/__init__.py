"""A tool's input schema: checking arguments, writing a signature, and suiting strict clients."""
