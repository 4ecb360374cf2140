import os
import socket

import pytest
from huggingface_hub.constants import HF_HOME

from tests.install.home import Home


@pytest.fixture
def refusing_port():
    """Ours, so that nothing else can be listening there."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture
def home(tmp_path, monkeypatch, refusing_port):
    """An empty home folder and a project beside it. Nothing of this machine's is in reach."""
    home = Home(tmp_path, refusing_port)
    for name in list(os.environ):
        monkeypatch.delenv(name)
    for name, value in home.environ.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("toolsearch.install.client_files.SYSTEM", tmp_path)
    monkeypatch.chdir(home.project)
    return home


@pytest.fixture
def model_at_hand(home, monkeypatch):
    """Lets `install`, and the proxy that it registers, find the cached embedding model."""
    monkeypatch.setenv("HF_HOME", HF_HOME)
