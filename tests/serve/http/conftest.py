import pytest

from tests.serve.http.issuer import issuer  # noqa: F401
from tests.serve.http.team import Team
from tests.store.programs import cluster, postgres  # noqa: F401


@pytest.fixture
def team(shop):
    return Team(shop)
