"""Runs, sweeps, reports and benchmarks behind the commands. Nothing here is public: use the commands."""
