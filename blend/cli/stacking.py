"""Commands that blend the predictions of other tools."""
