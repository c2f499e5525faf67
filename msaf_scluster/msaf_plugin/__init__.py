"""The integration with MSAF. Importing a module of this package patches nothing: only the import hook does."""

# MSAF is imported first, so that the hook never finds a partially imported module of this package.
import msaf  # noqa: F401
