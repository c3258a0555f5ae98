"""The release's number."""

from contextlib import suppress

VERSION = "2.0.0"


def installed_version(package: str) -> str | None:
    """TensorFlow is also published under other names. None if the package's metadata cannot be found."""
    from importlib import metadata

    for name in (package, f"{package}-cpu", f"{package}-aarch64", f"{package}-rocm", f"{package}-macos"):
        with suppress(metadata.PackageNotFoundError):
            return metadata.version(name)
    return None
