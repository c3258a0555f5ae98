"""How the fork's PPO and TRPO arguments translate, which is the same for both."""

from dataclasses import replace

from baselines_bnn.errors import UsageError
from baselines_bnn.fields import Flags
from baselines_bnn.fork2017.ppo1.mlp_policy import MlpPolicy
from baselines_bnn.storage.user_code import Builder


def translate(arguments: Flags) -> tuple[MlpPolicy, Flags]:
    """From the arguments of a fork's `learn`: the policy, and the keywords that both our `learn`s take."""
    env, dropout, callback = arguments["env"], bool(arguments["dropout_on_V"]), arguments["callback"]
    pi = arguments["policy_func"]("pi", env.observation_space, env.action_space)
    if not isinstance(pi, MlpPolicy):
        raise UsageError("policy_func must return baselines_bnn.fork2017.ppo1.mlp_policy.MlpPolicy.")
    if dropout != (pi.critic.alpha_bnn is not None):
        raise UsageError("dropout_on_V must be the same in MlpPolicy and in learn.")
    if pi.critic.alpha_bnn:
        pi.critic.alpha_bnn = replace(pi.critic.alpha_bnn, tau=arguments["dropout_tau_V"])
    # The fork computed a coefficient from lengthscale_V or override_reg, and then used the keep probability.
    penalized = dropout or arguments["override_reg"] is not None
    with_arguments: Builder | None = callback and (lambda local, glob: callback(local | arguments, glob))
    return pi, {
        **{name: arguments[name] for name in ("env", "gamma", "lam", "max_episodes", "max_iters")},
        "callback": with_arguments,
        "critic_l2_reg": pi.V_keep_prob if penalized else 0.0,
        "bootstrap_time_limits": False,
    }
