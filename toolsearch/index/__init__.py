"""The search index: BM25F and embeddings in FAISS, fused into one ranking.

A *document* is what is searchable of one tool, and its *position* is its place in the sequence
that a *ranker* was built from. A *section* is a run of one server's documents, and a *segment* is
the index of some sections: a change adds a small one, and leaves the others as they are. An
*embedder* turns text into unit vectors. An *example* is a query that led to a successful call, and
a *memory* is a set of them.

Everything here is synchronous. This module imports nothing, so that numpy, FAISS and the model
are loaded only by those who search.
"""
