"""Modules that stand in for others, and things that can be imported but not used."""

import dis
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, NoReturn

from baselines_bnn.errors import NotPortedAttribute, NotPortedError, NotPortedImport
from baselines_bnn.not_ported import caller


def _is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


class Missing:
    """It can be imported, named and derived from. Any other use stops with the advice."""

    def __init__(self, message: str) -> None:
        self.advice = message

    def __getattr__(self, name: str) -> "Missing":
        if _is_special(name) or name == "advice":
            raise AttributeError(name)
        return self

    def __mro_entries__(self, bases: object) -> tuple[type]:
        return (type("Missing", (), {"__new__": lambda *args, **keywords: self()}),)

    def __call__(self, *args: object, **keywords: object) -> NoReturn:
        raise NotPortedError(self.advice)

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
            return _unless_probed(Missing(str(error)))
        except AttributeError:
            pass
        if self._otherwise is None or _is_special(name):
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return _unless_probed(self._otherwise(name))

    def __reduce__(self) -> Any:
        return _imported, (self.__name__,)

    def __setattr__(self, name: str, value: Any) -> None:
        """A script's patch reaches the code that runs."""
        if self._real is None or name in self._own or _is_special(name) or isinstance(value, ModuleType):
            super().__setattr__(name, value)
        else:  # the fork's modules pass these names on from the package's
            for module in {
                self._real,
                sys.modules.get(getattr(self._real, "__name__", "").replace(".fork2017", ""))
                if hasattr(self._real, name)
                else None,
            } - {None}:
                setattr(module, name, value)


def _unless_probed(found: Any) -> Any:
    """A script that asks with hasattr, or imports under `except ImportError`, must learn that a thing is missing."""
    if type(found) is Missing:
        if expects_import_error():
            raise NotPortedImport(found.advice)
        if caller()[1] in ("CALL", "PRECALL"):
            raise NotPortedAttribute(found.advice)
    return found


def expects_import_error() -> bool:
    """Whether the script is running an import inside a `try`, in code that handles ImportError."""
    frame, instruction = caller()
    entries = dis.Bytecode(frame.f_code).exception_entries  # type: ignore[attr-defined]
    handles = {"ImportError", "ModuleNotFoundError"} & set(frame.f_code.co_names)
    return (
        instruction.startswith("IMPORT_") and bool(handles) and any(e.start <= frame.f_lasti < e.end for e in entries)
    )


def _imported(name: str) -> Any:
    """As a script would get it, in a worker process."""
    return __import__(name, {"__name__": "__main__"}, None, ["__name__"])


def missing_module(name: str, message: str) -> StandIn:
    if expects_import_error():
        raise ModuleNotFoundError(message, name=name)
    return StandIn(name, {}, otherwise=lambda _: Missing(message))
