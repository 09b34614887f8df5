"""Recipes: what to train, as an object, a TOML file or the name of a preset."""
