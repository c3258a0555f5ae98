"""Agents while they learn: the owners of the TensorFlow variables."""
