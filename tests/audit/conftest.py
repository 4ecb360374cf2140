from tests.install.conftest import home, refusing_port

__all__ = ["home", "refusing_port"]
