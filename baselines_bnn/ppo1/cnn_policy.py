"""PPO's policy for images, with baselines' constructor."""

from baselines_bnn.bnn.option import AlphaBNN
from baselines_bnn.common.models import CNN_SIZES
from baselines_bnn.common.policies import PolicyWithValue
from baselines_bnn.envs.types import Space
from baselines_bnn.fields import check


class CnnPolicy(PolicyWithValue):
    """Unlike in baselines, actor and critic have a network each, so that dropout does not reach the actor."""

    def __init__(
        self, name: str, ob_space: Space, ac_space: Space, kind: str = "large", *, alpha_bnn: AlphaBNN | None = None
    ) -> None:
        check("kind", kind, list(CNN_SIZES))
        self.scope = name
        super().__init__(ob_space, ac_space, network=CNN_SIZES[kind], alpha_bnn=alpha_bnn, initializer="normc")
