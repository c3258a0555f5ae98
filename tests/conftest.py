import pytest
from hypothesis import settings

from baselines_bnn import _runtime, logger

_runtime.prepare_environment()
_runtime.limit_tensorflow()

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def log_dir(tmp_path):
    """Each test logs to a folder of its own."""
    folder = tmp_path / "log"
    with logger.scoped_configure(str(folder), ["log", "csv"]):
        yield folder
