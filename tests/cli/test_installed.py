"""The package, installed outside the checkout."""

import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
@pytest.mark.heavy
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo(shop, source):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("This is not a git checkout.")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    target = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "-w", shop.folder, ROOT], check=True)
        (target,) = shop.folder.glob("*.whl")
    place = shop.folder / "venv"
    venv.create(place)
    subprocess.run(
        [*pip, "--python", place / "bin" / "python", "install", "--no-compile", target], check=True
    )

    shop.env.pop("PYTHONPATH", None)
    run = {"cwd": shop.folder, "env": shop.env, "text": True}
    said = subprocess.check_output([place / "bin" / "toolsearch", "demo"], **run)
    assert "Fish &amp; &lt;b&gt;chips&lt;/b&gt;" in said
    assert "2030-09-13" in said  # The sandbox came with it.
    # Its dependencies are the newest that users would get, and the model must run on those.
    assert list((shop.folder / "state" / "demo").glob("*.faiss"))
