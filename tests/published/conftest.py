import pytest

from tests.published.rig import Rig


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)
