"""Scores the ranker on what settings may be chosen with: `python -m training.validate`."""

from collections.abc import Sequence

from bench.data.sets import load_documents, load_queries
from bench.harness.scoring import LIMIT, Answer, ask, false_alarm_rate, hit_rate, weak_rate
from toolsearch.config.settings import EmbeddingSettings
from toolsearch.index.embedders import DEFAULT_COMMIT, DEFAULT_ONNX_MODEL, Embedder, load_embedder
from toolsearch.index.embedders.onnx import OnnxEmbedder
from toolsearch.index.ranker import Ranker
from training.data import VALIDATION_ROWS, load_validation


def report(embedder: Embedder) -> None:
    """Print hit@1 / hit@5, and the share of right first hits that are flagged as weak."""
    validation = load_validation()
    ranker = Ranker.build(validation.documents).with_vectors(embedder)
    _line("requests", ask(ranker, validation.requests))
    _line("searches", ask(ranker, validation.searches))
    for name in ("metatool", "etom"):
        ranker = Ranker.build(load_documents(name)).with_vectors(embedder)
        _line(name, ask(ranker, load_queries(name)[VALIDATION_ROWS]))
    unanswerable = load_queries("etom", "unanswerable.jsonl")[::2]
    print(f"  etom, unanswerable: weak {weak_rate(ask(ranker, unanswerable)):.1f}")


def _line(title: str, answers: Sequence[Answer]) -> None:
    hits = f"{hit_rate(answers, 1):.1f} / {hit_rate(answers, LIMIT):.1f}"
    print(f"  {title}: {hits}, weak {false_alarm_rate(answers):.1f}", flush=True)


def main() -> None:
    untuned = OnnxEmbedder(DEFAULT_ONNX_MODEL, commit=DEFAULT_COMMIT)
    for embedder in (load_embedder(EmbeddingSettings()), untuned):
        print(embedder.id)
        report(embedder)


if __name__ == "__main__":
    main()
