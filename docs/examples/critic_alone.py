"""Fit the α-BNN to one-dimensional data with a gap, and draw its band: python critic_alone.py [FILE.png]"""

import sys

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

option = AlphaBNN(alpha=0.5, tau=1 / noise_std**2, keep_prob=0.9, mc_samples=20)
critic = build_value_function(1, option, hidden_sizes=(64, 64), rng=rng)
optimizer = tf.keras.optimizers.Adam(3e-3)


@tf.function
def fit(masks: Masks) -> None:
    with tf.GradientTape() as tape:
        loss = critic.loss(x[:, None], y, masks, l2=0.01)
    optimizer.apply(tape.gradient(loss, critic.trainable_variables), critic.trainable_variables)


for _ in range(3000):
    fit(critic.draw_masks(rng))

grid = np.linspace(-4.5, 4.5, 300)
passes = np.concatenate([critic.passes(grid[:, None], critic.draw_masks(rng)) for _ in range(25)])  # [500, 300]
posterior = Posterior(passes, noise_std)

figure = Figure(figsize=(7, 3.2), layout="constrained")
axis = figure.subplots()
axis.fill_between(grid, *posterior.interval(0.9), alpha=0.25, label="90% interval")
axis.plot(grid, posterior.mean, label="posterior mean")
axis.plot(grid, np.sin(2 * grid), "k:", linewidth=1, label="truth")
axis.plot(x, y, "k.", markersize=3, label="data")
figure.legend(loc="outside upper center", ncols=4, frameon=False)
path = sys.argv[1] if len(sys.argv) > 1 else "critic_alone.png"
figure.savefig(path, dpi=130)
regions = {"in the gap": np.abs(grid) < 1, "on the data": np.abs(np.abs(grid) - 2) < 1, "beyond it": np.abs(grid) > 3}
print(f"Drew {path}. Spread:", ", ".join(f"{posterior.std[rows].mean():.2f} {name}" for name, rows in regions.items()))
