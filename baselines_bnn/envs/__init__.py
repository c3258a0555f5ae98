"""Tasks, spaces, runners and video."""
