import os
from importlib import metadata

import pytest

from baselines_bnn.system import compile_cache
from baselines_bnn.version import installed_version


@pytest.fixture
def enable(monkeypatch):
    """Gives the folder that TensorFlow is told to use, or ""."""

    def enabled(root):
        monkeypatch.setenv("TF_XLA_FLAGS", "")
        monkeypatch.setenv("BASELINES_BNN_CACHE", str(root))
        compile_cache.enable()
        return os.environ["TF_XLA_FLAGS"].partition("=")[2]

    return enabled


def test_a_folder_that_cannot_be_written_is_not_used(tmp_path, enable, monkeypatch):
    (tmp_path / "file").touch()
    assert enable(tmp_path).startswith(str(tmp_path)) and not enable(tmp_path / "file") and not enable("")
    monkeypatch.setattr(os, "posix_fallocate", lambda *args: os.write(-1, b""))  # as on a full disk
    assert not enable(tmp_path)


def test_a_folder_beyond_its_size_starts_anew(tmp_path, enable, monkeypatch):
    folder = tmp_path / os.path.basename(enable(tmp_path))
    for name in ("entry.pb", "mine.txt"):
        (folder / name).write_bytes(b"x" * 100)
    assert enable(tmp_path) and len(list(folder.iterdir())) == 2
    monkeypatch.setattr(compile_cache, "_MOST_BYTES", 50)
    assert enable(tmp_path) and [path.name for path in folder.iterdir()] == ["mine.txt"]


def test_tensorflow_may_be_installed_under_another_name(monkeypatch):
    real = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: "9.9" if name == "tensorflow-cpu" else real(f"no-{name}"))
    assert installed_version("tensorflow") == "9.9" and installed_version("mujoco") is None
