from tests.downstream.oauth.conftest import authority, notes, user  # noqa: F401
from tests.install.conftest import home, refusing_port  # noqa: F401
from tests.serve.http.issuer import issuer  # noqa: F401
