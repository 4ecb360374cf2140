"""The version, apart from the package root so that any layer can import it."""

VERSION = "0.1.0"
