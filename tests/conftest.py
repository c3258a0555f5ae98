import os
import tempfile

import pytest
from hypothesis import settings

from baselines_bnn import logger
from baselines_bnn.system import runtime

runtime.prepare_environment()
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", choices=("cpu", "gpu"), help="where the tests make their agents")


def pytest_configure(config):
    """Compiling is most of a short run, so the tests and their child processes share what XLA has compiled."""
    if "PYTEST_XDIST_WORKER" not in os.environ:
        cache = tempfile.TemporaryDirectory()
        config.add_cleanup(cache.cleanup)
        os.environ["TF_XLA_FLAGS"] = f"--tf_xla_persistent_cache_directory={cache.name}"
    if not getattr(config.option, "numprocesses", None):
        runtime.start_tensorflow(config.option.device)


@pytest.fixture(autouse=True)
def device(request):
    with runtime.using(request.config.option.device):
        yield request.config.option.device


@pytest.fixture(autouse=True)
def log_dir(tmp_path):
    """Each test logs to a folder of its own."""
    folder = tmp_path / "log"
    with logger.scoped_configure(str(folder), ["log", "csv"]):
        yield folder
