"""The Python API: the only code that knows of all the rest."""
