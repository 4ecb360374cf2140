"""Says why a library cannot be imported, and what to do about it."""

import traceback


def why_not_loaded(error: ImportError) -> str:
    # numpy puts a page of advice before the cause.
    lines = str(error).strip().splitlines() or [type(error).__name__]
    cause = lines[-1].removeprefix("Original error was: ").strip().rstrip(".")
    step = (
        "It needs the latest Microsoft Visual C++ Redistributable: "
        "winget install Microsoft.VCRedist.2015+.x64"
        if "DLL load failed" in str(error)
        else "Install toolsearch again."
    )
    return f"{_library(error)} cannot be loaded: {cause}. {step}"


def _library(error: ImportError) -> str:
    """The one that our code imported. The error may name an inner module, such as `_swigfaiss`."""
    modules = [
        frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)
    ]
    packages = [str(module).partition(".")[0] for module in (*modules, error.name or "A library")]
    ours = [at for at, package in enumerate(packages[:-1]) if package == __package__]
    return packages[ours[-1] + 1 if ours else 0]
