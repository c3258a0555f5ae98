"""Modules that stand in for others, and things that can be imported but not used."""

from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, NoReturn

from baselines_bnn.errors import NotPortedError


def _is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


class Missing:
    """It can be imported, named and derived from. Any other use stops with the advice."""

    def __init__(self, message: str) -> None:
        self._message = message

    def __getattr__(self, name: str) -> "Missing":
        if _is_special(name) or name == "_message":
            raise AttributeError(name)
        return self

    def __mro_entries__(self, bases: Any) -> tuple[type]:
        return (type("Missing", (), {"__new__": lambda *args, **keywords: self()}),)

    def __call__(self, *args: Any, **keywords: Any) -> NoReturn:
        raise NotPortedError(self._message)

    __bool__ = __iter__ = __getitem__ = __setitem__ = __enter__ = __float__ = __index__ = __call__
    __add__ = __radd__ = __mul__ = __rmul__ = __sub__ = __rsub__ = __instancecheck__ = __exit__ = __call__


class StandIn(ModuleType):
    """Its own names, then those of the real module if there is one, and `otherwise(name)` for the rest."""

    def __init__(
        self, name: str, own: Mapping[str, Any], real: Any = None, otherwise: Callable[[str], Any] | None = None
    ) -> None:
        super().__init__(name)
        vars(self).update(own, __path__=[], _own=list(own), _real=real, _otherwise=otherwise)

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            public = [name for name in getattr(self._real, "__dict__", ()) if not name.startswith("_")]
            return [*self._own, *public]
        try:
            if self._real is not None and name != "__spec__":
                return getattr(self._real, name)
        except NotPortedError as error:
            return Missing(str(error))
        except AttributeError:
            pass
        if self._otherwise is None or _is_special(name):
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return self._otherwise(name)

    def __reduce__(self) -> Any:
        return _imported, (self.__name__,)

    def __setattr__(self, name: str, value: Any) -> None:
        """A script's patch reaches the code that runs."""
        if self._real is None or name in self._own or _is_special(name) or isinstance(value, ModuleType):
            super().__setattr__(name, value)
        elif name == "traj_segment_generator":
            raise NotPortedError("learn does not call traj_segment_generator here: wrap the environment instead.")
        else:
            setattr(self._real, name, value)


def _imported(name: str) -> Any:
    """As a script would get it, in a worker process."""
    return __import__(name, {"__name__": "__main__"}, None, ["__name__"])


def missing_module(name: str, message: str) -> StandIn:
    return StandIn(name, {}, otherwise=lambda _: Missing(message))
