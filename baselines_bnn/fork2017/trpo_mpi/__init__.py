"""The 2017 fork's TRPO."""
