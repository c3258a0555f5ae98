"""Deep deterministic policy gradients (Lillicrap et al., 2016)."""
