"""The command that writes the report."""
