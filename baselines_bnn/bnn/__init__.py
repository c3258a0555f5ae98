"""The method: dropout masks, the K passes, the α-divergence energy and the posterior."""
