"""A critic as the algorithms use it: with masks, a scale for returns, and an estimate of its own error."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from baselines_bnn.bnn.critic import Critic
from baselines_bnn.bnn.masks import Masks
from baselines_bnn.bnn.posterior import Posterior, noise_from_moments
from baselines_bnn.nn.compiled import Compiled, xla
from baselines_bnn.nn.normalizer import return_moments
from baselines_bnn.storage.archives import State
from baselines_bnn.system import mpi
from baselines_bnn.system.mpi import Comm

_BLOCK = 128  # Rows per XLA call. One size means one compilation, and memory that does not grow with the batch.
_NO_SCALE = np.array([0.0, 1e-2, 1e-2])  # sum, sum of squares, count: mean 0, deviation 1
_RESIDUAL_MEMORY = 0.7  # the weight of the batches before the latest in the noise estimate


class ReturnScale:
    """RunningMeanStd for returns, kept in TensorFlow because DDPG updates it inside its compiled loop."""

    def __init__(self, unit_free: bool) -> None:
        self.totals, self._unit_free = tf.Variable(_NO_SCALE), unit_free

    def moments(self) -> tuple[tf.Tensor, tf.Tensor]:
        mean, std = return_moments(tf, self.totals, self._unit_free)
        return tf.cast(mean, tf.float32), tf.cast(std, tf.float32)

    def begin(self) -> None:
        """Drop baselines' prior if units must not matter. Until there is a scale, every value is then 0."""
        if self._unit_free and np.array_equal(self.totals.numpy(), _NO_SCALE):
            self.totals.assign(np.zeros(3))

    @property
    def mean(self) -> tf.Tensor:
        return self.moments()[0]

    @property
    def std(self) -> tf.Tensor:
        return self.moments()[1]

    def normalize(self, returns: tf.Tensor) -> tf.Tensor:
        mean, std = self.moments()
        return tf.math.divide_no_nan(returns - mean, std) if self._unit_free else (returns - mean) / std

    def denormalize(self, outputs: tf.Tensor) -> tf.Tensor:
        mean, std = self.moments()
        return outputs * std + mean

    def update(self, totals: tf.Tensor, preserve: Sequence[Critic]) -> None:
        """Add totals, and rescale these critics so that they predict what they did."""
        old: Sequence[tf.Tensor] = self.moments()
        self.totals.assign_add(tf.cast(totals, tf.float64))
        new: Sequence[tf.Tensor] = self.moments()
        if self._unit_free:  # before the first scale, there was no prediction to keep
            old, new = (
                [tf.where(old[1] > 0, one, usual) for one, usual in zip(pair, (0.0, 1.0), strict=True)]
                for pair in (old, new)
            )
        for critic in preserve:
            critic.rescale(*old, *new)

    def fold_into(self, critics: Sequence[Critic]) -> None:
        """Let critics that were fitted to standardised targets give units of return, and go back to no scale."""
        if not np.array_equal(self.totals.numpy(), _NO_SCALE):
            for critic in critics:
                critic.rescale(*self.moments(), tf.constant(0.0), tf.constant(1.0))
            if prior := critics[0].prior:  # they share it
                prior.variables["mix"].assign(prior.variables["mix"] * self.moments()[1])
            self.totals.assign(_NO_SCALE)


class ValueFunction:
    """V or Q in units of return, on normalised observations."""

    def __init__(self, critic: Critic, unit_free: bool = False) -> None:
        self.critic = critic
        self.scale = ReturnScale(unit_free)
        self.masks = critic.draw_masks(np.random.default_rng(np.random.randint(2**31)))
        self.residuals: list[float] | None = None  # running means of the squared error and of the passes' variance
        self._passes_by_block = Compiled(self._blocks, jit_compile=False, any_length=True)
        self.add_to_scale = Compiled(lambda totals: self.scale.update(totals, preserve=[critic]), jit_compile=False)
        self.to_outputs = Compiled(self.scale.normalize, jit_compile=False)

    @property
    def refresh(self) -> str:
        return self.critic.alpha_bnn.mask_refresh if self.critic.alpha_bnn else "never"

    @property
    def has_fixed_masks(self) -> bool:
        """Then each pass is one function, which all ranks and all uses of the critic share."""
        return self.refresh == "never"

    @property
    def noise_std(self) -> float | None:
        return noise_from_moments(*self.residuals) if self.residuals else None

    def passes(self, obs: np.ndarray, action: np.ndarray | None = None) -> np.ndarray:
        """[K, B] under the current masks."""
        if not len(obs):
            return np.zeros((self.critic.mc_samples, 0), np.float32)
        rows = obs if action is None else np.concatenate([obs, action], axis=1)
        padded = np.zeros(
            (-(-len(rows) // _BLOCK), _BLOCK, rows.shape[1]), np.uint8 if rows.dtype == np.uint8 else np.float32
        )
        padded.reshape(-1, rows.shape[1])[: len(rows)] = rows
        blocks = self._passes_by_block(padded, self.masks).numpy()  # [blocks, K, _BLOCK]
        return np.concatenate(blocks, axis=1)[:, : len(rows)]

    def _blocks(self, blocks: tf.Tensor, masks: Masks) -> tf.Tensor:
        network = self.critic.network

        def one(rows: tf.Tensor) -> tf.Tensor:
            action = rows[:, network.input_size :] if network.action_size else None
            passes = self.critic.passes_in_either_form(rows[:, : network.input_size], masks, action)
            return self.scale.denormalize(passes)

        return tf.map_fn(xla(one), blocks, fn_output_signature=tf.float32, parallel_iterations=1)

    def update_scale(self, returns: np.ndarray, comm: Comm) -> None:
        """Add all ranks' targets to the scale of returns, and keep the predictions."""
        returns = returns.astype(np.float64)
        self.add_to_scale(mpi.total(comm, np.array([returns.sum(), returns @ returns, len(returns)])))

    def redraw_masks(self, rng: np.random.Generator) -> None:
        self.masks = self.next_masks(rng, self.masks)

    def training_masks(self, rng: np.random.Generator, steps: int, current: Masks | None = None) -> Masks:
        """The masks for the next `steps` gradient steps."""
        if self.refresh == "minibatch":
            return self.critic.draw_masks(rng, steps)
        return self.masks if current is None else current

    def next_masks(self, rng: np.random.Generator, current: Masks) -> Masks:
        """What follows `current` at the end of an iteration."""
        return current if self.refresh == "never" else self.critic.draw_masks(rng)

    def assess(self, passes: np.ndarray, targets: np.ndarray, comm: Comm) -> dict[str, float]:
        """How well passes [K, B] predicted targets that were not yet fitted, over all ranks.

        The intervals use the noise of earlier batches. These residuals count from the next call on.
        """
        posterior = Posterior(passes, self.noise_std)
        errors, spread = (posterior.mean - targets).astype(np.float64), posterior.std.astype(np.float64)
        scores = [np.nan] * 3
        if posterior.noise_std:
            off_centre = np.abs(posterior.cdf(targets) - 0.5)
            scores = [
                np.mean(off_centre <= 0.25),
                np.mean(off_centre <= 0.45),
                posterior.log_likelihood(targets).mean(),
            ]
        local = np.array([np.mean(errors**2), np.mean(spread**2), spread.mean(), errors.mean(), *scores])
        means = mpi.average(comm, local)
        earlier = means[:2] if self.residuals is None else np.array(self.residuals)
        self.residuals = (_RESIDUAL_MEMORY * earlier + (1 - _RESIDUAL_MEMORY) * means[:2]).tolist()
        names = ("value_std", "value_offset", "value_coverage50", "value_coverage90", "value_loglik")
        return dict(zip(names, means[2:].tolist(), strict=True))

    def get_state(self) -> State:
        """What all ranks share. The masks are each rank's own."""
        weights = self.critic.network.get_state()
        prior = {"prior": self.critic.prior.get_state()} if self.critic.prior else {}
        return {"weights": weights, "return_totals": self.scale.totals.numpy(), "residuals": self.residuals, **prior}

    def set_state(self, state: State) -> None:
        self.critic.network.set_state(state["weights"])
        if self.critic.prior and "prior" in state:
            self.critic.prior.set_state(state["prior"])
        self.scale.totals.assign(state["return_totals"])
        self.residuals = state["residuals"]
