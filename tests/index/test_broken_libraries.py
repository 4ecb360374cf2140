"""A native library that cannot load, as on Windows without the Visual C++ runtime."""

import json
import os
import subprocess
import sys

import pytest

from toolsearch.libraries import why_not_loaded

DLL = "DLL load failed while importing _inner: The specified module could not be found."
STEP = "Visual C++ Redistributable: winget install"


@pytest.fixture
def without(tmp_path):
    """Runs the program with a stand-in for one library, which fails as the real one does."""

    def run(library, *words):
        said = f"Much advice.\n\nOriginal error was: {DLL}\n" if library == "numpy" else DLL
        (tmp_path / f"{library}.py").write_text(f"raise ImportError({said!r}, name='_inner')")
        server = {
            "command": sys.executable,
            "args": ["-m", "toolsearch.demo.stdlib_server", "html"],
        }
        (config := tmp_path / "config.json").write_text(
            json.dumps({"mcpServers": {"html": server}})
        )
        places = ["--config", config, "--index", tmp_path / "index"]
        return subprocess.run(
            [sys.executable, "-m", "toolsearch", *words, *places],
            env=os.environ | {"PYTHONPATH": str(tmp_path)},
            capture_output=True,
            text=True,
        )

    return run


@pytest.mark.parametrize("library", ["onnxruntime", "faiss"])
@pytest.mark.slow(but="onnxruntime")
def test_search_goes_on_by_keyword_and_names_the_runtime(without, library):
    found = without(library, "search", "escape characters")
    assert found.returncode == 0
    assert "html__escape" in found.stdout
    assert f"{library} cannot be loaded: {DLL} It needs" in found.stderr
    assert STEP in found.stderr
    assert "Replace the files" not in found.stderr


@pytest.mark.slow
@pytest.mark.parametrize("words", [["search", "escape characters"], ["status"]], ids=" ".join)
def test_without_numpy_a_command_fails_with_the_same_advice(without, words):
    failed = without("numpy", *words)
    assert failed.returncode != 0
    assert f"numpy cannot be loaded: {DLL} It needs" in failed.stderr
    assert "Traceback" not in failed.stderr


def test_a_missing_library_is_not_blamed_on_the_runtime():
    assert why_not_loaded(ModuleNotFoundError("No module named 'faiss'", name="faiss")) == (
        "faiss cannot be loaded: No module named 'faiss'. Install toolsearch again."
    )
