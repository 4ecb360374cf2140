"""Search by keyword: BM25F over segments of term counts."""
