"""baselines' modules and names that have no counterpart here fail with what to use instead."""

import dis
import sys
from collections.abc import Sequence
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import FrameType, ModuleType
from typing import NoReturn

from baselines_bnn.errors import NotPortedAttribute, NotPortedError, NotPortedImport

GRAPH_ADVICE = "give MlpPolicy or learn a Keras builder as network=, and call the agent's predict, step or posterior"
_MODULES = {
    "ppo2 a2c acer acktr deepq gail her": "the algorithms here are ppo1, trpo_mpi and ddpg",
    "trpo_mpi.nosharing_cnn_policy": "use ppo1.cnn_policy.CnnPolicy, which shares no layers",
    "ppo1.run_atari ppo1.run_humanoid ppo1.run_robotics trpo_mpi.run_atari": "run your copy with baselines-bnn legacy",
    "trpo_mpi.mlp_policy_trpo": "use ppo1.mlp_policy.MlpPolicy",
    "common.atari_wrappers common.atari_wrappers_deprecated common.retro_wrappers": "use gymnasium.wrappers",
    "common.vec_env.shmem_vec_env": "use SubprocVecEnv",
    "common.vec_env.vec_video_recorder common.tile_images": "record with play.py --video",
    "common.vec_env.vec_remove_dict_obs common.vec_env.util": "the agents take Dict observations as they are",
    "common.input": GRAPH_ADVICE,
    "common.mpi_adam_optimizer": "use common.mpi_adam.MpiAdam",
    "common.runners": "use traj_segment_generator",
    "common.schedules": "use numpy.interp, or tf.keras.optimizers.schedules",
    "common.segment_tree common.azure_utils": "it served only deepq; the algorithms here are ppo1, trpo_mpi and ddpg",
    "common.tests bench.benchmarks": "compare runs with run_scripts/run_sweep.py and report.py",
    "ddpg.ddpg ddpg.util": "use ddpg.training.train or baselines_bnn.ddpg.ddpg_learner.DDPG, and common.mpi_moments",
}
_PDS = "Pd CategoricalPd MultiCategoricalPd DiagGaussianPd BernoulliPd BayesianDiagGaussianPdType shape_el"
_NETWORKS = "impala_cnn conv_only nature_cnn build_impala_cnn lstm cnn_lstm cnn_lnlstm impala_cnn_lstm"
# Modules, the names that they lack, and the advice.
_NAMES = [
    (
        "common.cmd_util",
        "make_robotics_env make_atari_env",
        "make the task with Gymnasium, and wrap it in bench.Monitor",
    ),
    ("common.policies trpo_mpi.trpo_mpi", "build_policy", "use PolicyWithValue(ob_space, ac_space, network=...)"),
    ("common.models", _NETWORKS, GRAPH_ADVICE),
    ("common.running_mean_std", "TfRunningMeanStd update_mean_var_count_from_moments", "use RunningMeanStd"),
    ("common.distributions", _PDS, "use make_pdtype, whose methods take the parameters, or TensorFlow Probability"),
    (
        "common common.math_util",
        "explained_variance_2d ncc flatten_arrays unflatten_vector discount_with_boundaries",
        "use NumPy, with discount and explained_variance",
    ),
    (
        "common common.misc_util",
        "unpack pretty_eta RunningAvg SimpleMonitor get_wrapper_by_name relatively_safe_pickle_dump pickle_load",
        "use Python's standard library, bench.Monitor and agent.save",
    ),
    ("common common.misc_util", "EzPickle", "use gymnasium.utils.EzPickle"),
    ("common common.console_util", "print_cmd ccap get_git_commit get_git_commit_message", "use subprocess"),
    ("common.mpi_util", "sync_from_root gpu_count setup_mpi_gpus share_file", "use mpi4py, and --device for a GPU"),
    (
        "common.vec_env common.vec_env.vec_env",
        "AlreadySteppingError NotSteppingError CloudpickleWrapper VecEnvObservationWrapper clear_mpi_env_vars "
        "ShmemVecEnv VecExtractDictObs VecVideoRecorder",
        "use SubprocVecEnv, or write a VecEnvWrapper",
    ),
    (
        "bench",
        "register_benchmark list_benchmarks get_benchmark get_task find_task_for_env_id_in_any_benchmark",
        "compare runs with run_scripts/run_sweep.py and report.py",
    ),
    ("logger", "ProfileKV session", "use profile_kv and scoped_configure"),
    ("run", "get_alg_module get_default_network", "use get_learn_function and get_learn_function_defaults"),
    ("ppo1.pposgd_simple trpo_mpi.trpo_mpi", "logsumexp update_dropout_masks", "use AlphaBNN, which has the loss"),
    ("ppo1.mlp_policy", "generate_dropout_layer generate_layer", "use AlphaBNN, which has the dropout"),
    ("ddpg.ddpg", "normalize denormalize get_target_updates get_perturbed_actor_updates", "it is in ddpg_learner"),
]


def _module_of(name: str) -> str:
    return name.removeprefix("baselines_bnn.").removeprefix("fork2017.") if name.startswith("baselines_bnn.") else ""


def refusal(message: str) -> NotPortedError:
    """The error for a module's __getattr__. In an import, Python would drop the message of an AttributeError."""
    return (NotPortedImport if caller()[1] == "IMPORT_FROM" else NotPortedAttribute)(message)


def caller() -> tuple[FrameType, str]:
    """The nearest frame outside this package and Python's import system, and the instruction that it is running."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in (
        "baselines_bnn",
        "importlib",
        "_frozen_importlib",
    ):
        frame = frame.f_back
    return frame, dis.opname[frame.f_code.co_code[frame.f_lasti]]


def _lacking(module: str, name: str) -> NoReturn:
    for modules, names, advice in _NAMES:
        if _module_of(module) in modules.split() and name in names.split():
            raise refusal(f"{module}.{name} is not ported: {advice}.")
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        vars(module).setdefault("__getattr__", partial(_lacking, module.__name__))


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if not (module := _module_of(name)):
            return None
        spec = PathFinder.find_spec(name, path)
        for modules, advice in _MODULES.items():
            if spec is None and module in modules.split():
                raise ImportError(f"{name} is not ported: {advice}.", name=name)
        if spec and type(spec.loader) is SourceFileLoader and any(module in entry[0].split() for entry in _NAMES):
            spec.loader = _Loader(name, str(spec.origin))
        return spec


def install() -> None:
    sys.meta_path.insert(0, _Finder())
