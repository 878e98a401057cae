"""The optional packages."""

import importlib.util


def require(package: str, user: str) -> None:
    """Say how to get a package that `user` needs, if it is absent."""
    if importlib.util.find_spec(package) is None:
        raise ModuleNotFoundError(f"{user} needs {package}; run `pip install {package}`", name=package)
