"""Runs a model's Python in a sandbox whose only way out is a call to a tool.

`source` parses a script, `checks` finds its mistakes, and `rewrite` replaces what the sandbox
lacks. `sandbox` owns the worker processes, and `guest` is the code that runs inside them. `run` is
one script with its limits, and `calls` says what became of each call. `values` carries values in
and out, and `shapes` describes a tool's results. Nothing here knows what a tool is or who may call
it; the proxy decides that.
"""
