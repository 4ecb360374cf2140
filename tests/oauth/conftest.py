import pytest

from tests.oauth.authority import Authority
from tests.oauth.notes import Notes
from tests.oauth.user import User


@pytest.fixture
def authority():
    with Authority() as running:
        yield running


@pytest.fixture
def notes(authority):
    with Notes(authority) as running:
        yield running


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)
