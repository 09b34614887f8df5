"""The command that makes top-N lists."""
