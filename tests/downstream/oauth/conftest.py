import pytest

from tests.downstream.oauth.authority import Authority
from tests.downstream.oauth.notes import Notes
from tests.downstream.oauth.user import User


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
