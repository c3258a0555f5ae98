"""What the algorithms' loops share: counters, random streams, rollouts and evaluation."""
