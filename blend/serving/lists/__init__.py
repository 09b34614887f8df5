"""Top-N lists: factor products pick the candidates, and the whole blend scores them."""
