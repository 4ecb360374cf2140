"""The package, installed outside the checkout."""

import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
@pytest.mark.heavy
def test_a_copy_installed_from_a_wheel_runs_the_demo_and_so_does_one_from_git(shop):
    if not (ROOT / ".git").exists():
        pytest.skip("This is not a git checkout.")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "-w", shop.folder, ROOT], check=True)
    (wheel,) = shop.folder.glob("*.whl")
    place = shop.folder / "venv"
    venv.create(place)
    install = [*pip, "--python", place / "bin" / "python", "install", "--no-compile"]
    subprocess.run([*install, wheel], check=True)
    run_the_demo(shop, place)

    shutil.rmtree(shop.folder / "state")
    subprocess.run([*install, "--force-reinstall", "--no-deps", f"git+{ROOT.as_uri()}"], check=True)
    run_the_demo(shop, place)


def run_the_demo(shop, place):
    shop.env.pop("PYTHONPATH", None)
    run = {"cwd": shop.folder, "env": shop.env, "text": True}
    said = subprocess.check_output([place / "bin" / "toolsearch", "demo"], **run)
    assert "Fish &amp; &lt;b&gt;chips&lt;/b&gt;" in said
    assert "2030-09-13" in said  # The sandbox came with it.
    # Its dependencies are the newest that users would get, and the model must run on those.
    assert list((shop.folder / "state" / "demo").glob("*.faiss"))
