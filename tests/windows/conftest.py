from tests.install.conftest import home, refusing_port  # noqa: F401
