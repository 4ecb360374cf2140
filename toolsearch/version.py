"""The version, apart from the package root so that any layer can import it."""

VERSION = "0.2.0"
