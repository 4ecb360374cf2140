"""Three embedders behind one interface. Each imports its library only when it is chosen."""

from importlib.util import find_spec
from pathlib import Path

from toolsearch.config.settings import EmbeddingSettings
from toolsearch.index.embedders.base import TUNED_PREFIX, Embedder, EmbedderUnavailable

__all__ = ["Embedder", "EmbedderUnavailable", "load_embedder", "supersedes"]

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_ONNX_MODEL = "Xenova/all-MiniLM-L6-v2"
# The adapter fits this commit's graph and no other.
DEFAULT_COMMIT = "751bff37182d3f1213fa05d7196b954e230abad9"
_DEFAULT_NAMES = (DEFAULT_MODEL, "all-MiniLM-L6-v2")
# These publish ONNX exports only, which PyTorch cannot load.
_ONNX_PUBLISHERS = ("Xenova/", "onnx-community/")


def load_embedder(settings: EmbeddingSettings, *, show_progress: bool = False) -> Embedder:
    """Return the embedder that the settings ask for, downloading its model the first time."""
    if settings.url:
        from toolsearch.index.embedders.endpoint import EndpointEmbedder

        return EndpointEmbedder(settings.url, settings.model, settings.api_key)
    model = settings.model or DEFAULT_MODEL
    if settings.backend == "onnx" or (settings.backend == "auto" and _suits_onnx(model)):
        if find_spec("onnxruntime") is None:
            raise EmbedderUnavailable(
                "onnxruntime is not installed, as it has no build for some systems. Install it, "
                "use Python 3.13, or set toolSearch.embedding.url."
            )
        from toolsearch.index.embedders.onnx import OnnxEmbedder

        if not settings.model:
            return OnnxEmbedder(
                DEFAULT_ONNX_MODEL, show_progress, commit=DEFAULT_COMMIT, tuned=True
            )
        return OnnxEmbedder(DEFAULT_ONNX_MODEL if model in _DEFAULT_NAMES else model, show_progress)
    from toolsearch.index.embedders.transformer import TransformerEmbedder

    return TransformerEmbedder(model, show_progress)


def supersedes(model: str, other: str) -> bool:
    """Tell whether one embedder's id is the default's, and another an earlier default's."""
    return (
        model != other and model.startswith(TUNED_PREFIX) and f"onnx:{DEFAULT_ONNX_MODEL}/" in other
    )


def _suits_onnx(model: str) -> bool:
    from toolsearch.index.embedders.hub import local_folder

    if model in _DEFAULT_NAMES or model.startswith(_ONNX_PUBLISHERS):
        return True
    folder = local_folder(model)
    return folder is not None and _has(folder, "**/*.onnx") and not _has(folder, "*.safetensors")


def _has(folder: Path, pattern: str) -> bool:
    return any(folder.glob(pattern))
