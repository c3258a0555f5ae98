"""The measurements of docs/uncertainty.md: python -m baselines_bnn.experiments.uncertainty --help."""
