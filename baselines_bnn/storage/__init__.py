"""Files: writing them safely, their formats, and the code that they may name."""
