"""Search by meaning: the tools' embeddings, in FAISS."""
