from tests.store.conftest import cluster, opened, other, place, postgres, store  # noqa: F401
