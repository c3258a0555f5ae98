"""Fit the α-BNN to one-dimensional data with a gap, and draw its band: python critic_alone.py [FILE.png]"""

import sys
from dataclasses import replace

import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure

from baselines_bnn import AlphaBNN
from baselines_bnn.bnn.critic import build_value_function
from baselines_bnn.bnn.masks import Masks
from baselines_bnn.bnn.posterior import Posterior

rng = np.random.default_rng(0)
noise_std = 0.1
x = np.concatenate([rng.uniform(-3, -1, 50), rng.uniform(1, 3, 50)])
y = np.sin(2 * x) + noise_std * rng.normal(size=len(x))
grid = np.linspace(-4.5, 4.5, 300)
regions = {"in the gap": np.abs(grid) < 1, "on the data": np.abs(np.abs(grid) - 2) < 1, "beyond it": np.abs(grid) > 3}


def fit(option: AlphaBNN) -> Posterior:
    critic = build_value_function(1, option, hidden_sizes=(64, 64), rng=rng)
    optimizer = tf.keras.optimizers.Adam(tf.keras.optimizers.schedules.CosineDecay(1e-2, 3000))

    @tf.function(jit_compile=True)
    def step(masks: Masks) -> None:
        with tf.GradientTape() as tape:
            loss = critic.loss(x[:, None], y, masks, l2=0.01)
        optimizer.apply(tape.gradient(loss, critic.trainable_variables), critic.trainable_variables)

    fixed = option.mask_refresh == "never" and critic.draw_masks(rng)
    for _ in range(3000):
        step(fixed or critic.draw_masks(rng))
    return Posterior(critic.passes(grid[:, None], fixed or critic.draw_masks(rng)).numpy(), noise_std)


fresh = AlphaBNN(tau=1 / noise_std**2, keep_prob=0.9, mc_samples=20)
# With α above 0 only the passes near a target are fitted to it, so the others would keep their priors on the data too.
options = {
    "Fresh masks": fresh,
    "Fixed masks and priors": replace(fresh, alpha=0, keep_prob=0.8, mask_refresh="never", prior_scale=3.0),
}
figure = Figure(figsize=(8, 3), layout="constrained")
for axis, (title, option) in zip(figure.subplots(1, 2, sharey=True), options.items(), strict=True):
    posterior, on_data = fit(option), regions["on the data"]
    axis.fill_between(grid, *posterior.interval(0.9), alpha=0.25, label="90% interval")
    axis.plot(grid, posterior.mean, label="posterior mean")
    axis.plot(grid, np.sin(2 * grid), "k:", linewidth=1, label="truth")
    axis.plot(x, y, "k.", markersize=3, label="data")
    axis.set(title=title, ylim=(-4, 4))
    spreads = ", ".join(f"{posterior.std[rows].mean():.3f} {name}" for name, rows in regions.items())
    print(f"{title}: spread {spreads}; error {np.sqrt(np.mean((posterior.mean - np.sin(2 * grid))[on_data] ** 2)):.3f}")
figure.legend(*axis.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "critic_alone.png", dpi=130)
