"""The values that each setting may take, for the `learn` functions and the flags alike."""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

from baselines_bnn.base.errors import UsageError

_RULES: dict[str, tuple[Callable[[float], bool], str]] = {
    "a whole number of at least 1": (
        lambda x: x >= 1 and x == int(x),
        "mc_samples num_layers num_hidden timesteps_per_batch timesteps_per_actorbatch optim_epochs cg_iters "
        "vf_batch_size nb_epochs nb_epoch_cycles nb_rollout_steps batch_size memory_limit num_timesteps "
        "param_noise_adaption_interval eval_episodes checkpoint_interval episodes max_steps jobs ranks repeats num_env",
    ),
    "a whole number of at least 0": (
        lambda x: x >= 0 and x == int(x),
        "vf_iters optim_batchsize nb_train_steps nb_eval_steps action_layer eval_interval",
    ),
    "a whole number from 0 to 4294967295": (lambda x: 0 <= x < 2**32 and x == int(x), "seed"),
    "a number above 0": (lambda x: x > 0, "tau dropout_tau_V max_kl clip_param adam_epsilon clip_norm reward_scale"),
    "a number of at least 0": (
        lambda x: x >= 0,
        "alpha critic_l2_reg cg_damping optim_stepsize vf_stepsize actor_lr critic_lr target_pessimism "
        "total_timesteps max_timesteps max_episodes max_iters max_seconds",
    ),
    "above 0 and at most 1": (lambda x: 0 < x <= 1, "keep_prob keep_prob_V"),
    "from 0 to 1": (lambda x: 0 <= x <= 1, "gamma lam quantile"),
    "between 0 and 1, both excluded": (lambda x: 0 < x < 1, "level"),
    "a finite number": (lambda x: True, "risk entcoeff ent_coef"),
}
_NUMBERS = {name: (wording, accepts) for wording, (accepts, names) in _RULES.items() for name in names.split()}

CHOICES: dict[str, tuple[str, ...]] = {
    "critic": ("alpha", "plain", "l2"),
    "energy": ("example", "minibatch"),
    "mask_refresh": ("iteration", "minibatch", "never"),
    "activation": ("relu", "tanh", "leaky_relu"),
    "initializer": ("normc", "orthogonal", "glorot"),
    "schedule": ("constant", "linear"),
    "target_q": ("unmasked", "mean", "lower"),
    "param_noise_counter": ("train_steps", "env_steps"),
}


def check_ranges(values: Mapping[str, Any]) -> None:
    """Refuse the first value that its name rules out. None, and names without a rule, pass."""
    for name, value in values.items():
        if value is None:
            continue
        if name in CHOICES and value not in CHOICES[name]:
            raise UsageError(f"{name} must be one of {', '.join(CHOICES[name])}, not {value!r}.")
        if name in _NUMBERS:
            wording, accepts = _NUMBERS[name]
            if not (isinstance(value, Real) and math.isfinite(value) and accepts(float(value))):
                raise UsageError(f"{name} must be {wording}, not {value!r}.")
