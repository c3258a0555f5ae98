"""What the user sees on the console."""
