"""Searching for good settings; docs/tuning.md describes it."""
