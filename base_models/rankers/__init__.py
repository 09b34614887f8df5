"""Rankers: they score every item for a history of events."""
