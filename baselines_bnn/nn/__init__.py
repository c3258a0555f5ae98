"""Layers, the NumPy copy of a network, and compiled loops."""
