import pytest

from tests.compatibility.samples import RELEASES
from tests.downstream.oauth.conftest import authority, notes, user  # noqa: F401
from tests.install.conftest import home, refusing_port  # noqa: F401
from tests.serve.http.issuer import issuer  # noqa: F401


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param
