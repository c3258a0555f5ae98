"""Three critics on Reach: python compare.py [SEEDS [STEPS]]. Run it again to finish what is left."""

import sys

from baselines_bnn import evaluate, train

seeds, steps = map(int, [*sys.argv[1:], *["5", "30000"][len(sys.argv) - 1 :]])
for seed in range(1, seeds + 1):
    for name, critic in {"alpha": "alpha", "ensemble": "ensemble", "quantiles": "quantiles:Quantiles"}.items():
        agent = train(
            "trpo",
            "reach:Reach-v0",
            env_kwargs={"drag": 0.2},
            num_env=8,
            critic=critic,
            num_timesteps=steps,
            seed=seed,
            log_dir=f"logs/{name}-{seed}",
            resume=True,
        )
        result = evaluate(agent, episodes=20)
        print(f"{name}, seed {seed}: {result.mean:.2f} ± {result.error:.2f}")
