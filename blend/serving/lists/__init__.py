"""Top-N lists: factor products pick the candidates, and the whole blend scores them."""

from blend.serving.lists.batches import recommend_batches

__all__ = ["recommend_batches"]
