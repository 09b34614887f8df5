"""Commands that measure artifacts."""
