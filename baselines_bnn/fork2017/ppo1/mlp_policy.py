"""The fork's policy, for its PPO and its TRPO."""

from baselines_bnn.bnn.option import AlphaBNN
from baselines_bnn.common.models import mlp
from baselines_bnn.envs.types import Space
from baselines_bnn.ppo1 import mlp_policy as current
from baselines_bnn.storage.user_code import Builder
from baselines_bnn.training.settings import PAPER_TAU


class MlpPolicy(current.MlpPolicy):
    """τ is not known here: `learn` sets it."""

    def __init__(
        self,
        name: str,
        ob_space: Space,
        ac_space: Space,
        hid_size_V: int,
        hid_size_actor: int,
        num_hid_layers: int,
        V_keep_prob: float,
        mc_samples: int,
        layer_norm: bool,
        activation_critic: str | Builder,
        activation_actor: str | Builder,
        dropout_on_V: bool,
        gaussian_fixed_var: bool = True,
        sample_dropout: bool = False,
    ) -> None:
        option = AlphaBNN(
            tau=PAPER_TAU,
            keep_prob=V_keep_prob,
            mc_samples=mc_samples,
            energy="minibatch",
            sample_dropout=sample_dropout,
        )
        super().__init__(
            name,
            ob_space,
            ac_space,
            hid_size_actor,
            num_hid_layers,
            gaussian_fixed_var,
            alpha_bnn=option if dropout_on_V else None,
            activation=activation_actor,
            value_network=mlp(num_hid_layers, hid_size_V, activation_critic, layer_norm),
        )
        self.V_keep_prob, self.mc_samples = V_keep_prob, mc_samples
