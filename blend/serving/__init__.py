"""Using a trained blend: scores, top-N lists and updates."""
