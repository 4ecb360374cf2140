import pytest

from tests.store.programs import cluster, postgres  # noqa: F401
from toolsearch.store.opening import open_store


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.heavy)])
def place(request, tmp_path):
    if request.param == "sqlite":
        return tmp_path / "index"
    return request.getfixturevalue("postgres").new_index()


@pytest.fixture
def opened():
    """`open_store`, with everything closed after the test."""
    stores = []

    def open_one(place, **options):
        stores.append(store := open_store(place, **options))
        return store

    yield open_one
    for store in stores:
        store.close()


@pytest.fixture
def store(opened, place):
    return opened(place, must_write=True)


@pytest.fixture
def other(opened, place):
    """The same store, as another process has it."""
    return opened(place, must_write=True)
