"""The measurements of docs/uncertainty.md: python -m studies.uncertainty --help."""
