"""One run: its settings, folder, checkpoints, signals and console, and playing its result."""
