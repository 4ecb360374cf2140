"""Runs a model's Python in a sandbox whose only way out is a call to a tool.

`sandbox` owns the worker processes, and `run` is one script with its calls and its limits.
`checks` reads a script before it runs, `values` carries values in and out, `reprs` reads Python
reprs, and `shapes` describes a tool's results. Nothing here knows what a tool is or who may call
it; the proxy decides that.
"""
