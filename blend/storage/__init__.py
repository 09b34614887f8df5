"""What is kept on disk: outputs, artifacts and cached jobs. Each appears whole or not at all."""
