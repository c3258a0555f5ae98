"""PPO's policy, with baselines' constructor."""

from baselines_bnn.bnn.option import AlphaBNN, CriticName
from baselines_bnn.common.models import NetworkName, mlp
from baselines_bnn.common.policies import PolicyWithValue
from baselines_bnn.envs.types import Space
from baselines_bnn.storage.user_code import Builder


class MlpPolicy(PolicyWithValue):
    """`network` and `value_network` replace the perceptron that the sizes describe, in both or in the critic."""

    def __init__(
        self,
        name: str,
        ob_space: Space,
        ac_space: Space,
        hid_size: int = 64,
        num_hid_layers: int = 2,
        gaussian_fixed_var: bool = True,
        *,
        alpha_bnn: AlphaBNN | None = None,
        critic: CriticName | None = None,
        activation: str | Builder = "tanh",
        initializer: str = "normc",
        network: NetworkName | None = None,
        value_network: NetworkName | None = None,
        initial_logstd: float = 0.0,
        exact_normalizer: bool = False,
        unit_free: bool = False,
    ) -> None:
        self.scope = name
        super().__init__(
            ob_space,
            ac_space,
            network=mlp(num_hid_layers, hid_size, activation) if network is None else network,
            value_network=value_network,
            alpha_bnn=alpha_bnn,
            critic=critic,
            initializer=initializer,
            normalize_observations=True,
            gaussian_fixed_var=gaussian_fixed_var,
            initial_logstd=initial_logstd,
            exact_normalizer=exact_normalizer,
            unit_free=unit_free,
        )
