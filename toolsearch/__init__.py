"""One MCP server that stands in for many, and loads their tools' schemas on demand.

The public Python interface is what `__all__` names. Every submodule is private and may change in
any release.

The vocabulary: a *client* talks to the proxy, and the proxy talks to *servers*. A server's
*listing* is what it offers. The *catalog* is all listings under public names, the *index* ranks
it, and a *snapshot* is one consistent state of both. What a client holds from the start is
*resident*; what it has to search for is *deferred*.
"""

from toolsearch.version import VERSION

TYPE_CHECKING = False  # Importing `typing` would make every relay larger.
if TYPE_CHECKING:
    from toolsearch.api import Proxy
    from toolsearch.config.settings import EmbeddingSettings
    from toolsearch.errors import ToolsearchError
    from toolsearch.index.tool_index import Hit, ToolIndex

__version__ = VERSION
__all__ = ["EmbeddingSettings", "Hit", "Proxy", "ToolIndex", "ToolsearchError"]
_MODULES = {
    "EmbeddingSettings": "config.settings",
    "Hit": "index.tool_index",
    "ToolIndex": "index.tool_index",
    "Proxy": "api",
    "ToolsearchError": "errors",
}


def __getattr__(name: str) -> object:
    # The proxy answers its client before NumPy and FAISS have loaded, so they wait for first use.
    if name in _MODULES:
        import importlib

        return getattr(importlib.import_module(f"toolsearch.{_MODULES[name]}"), name)
    raise AttributeError(f"module 'toolsearch' has no attribute {name!r}")
