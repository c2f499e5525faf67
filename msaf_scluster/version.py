"""The package's version, in a module of its own so that any other can import it."""

__version__ = "0.3.0"
