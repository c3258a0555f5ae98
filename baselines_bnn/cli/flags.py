"""Flags made from dataclasses, with errors of one sentence."""

import argparse
import difflib
import re
from collections.abc import Collection, Sequence
from typing import Any, NoReturn, TypeVar, get_origin

import argcomplete

from baselines_bnn.errors import UsageError
from baselines_bnn.fields import Declaration, Flags, Range, declared, kind_of
from baselines_bnn.system.launcher import launcher_rank

_Settings = TypeVar("_Settings")


class Parser(argparse.ArgumentParser):
    """Takes - and _ alike in a flag's name, and no abbreviations, which a later flag could make ambiguous."""

    def __init__(self, prog: str | None, description: str | None, add_help: bool = True) -> None:
        super().__init__(prog=prog, description=description, allow_abbrev=False, add_help=add_help)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # argparse's own takes -1e-2 for a flag

    def parse(self, arguments: Sequence[str]) -> argparse.Namespace:
        argcomplete.autocomplete(self)  # it exits, if it is the shell that asks
        parsed, unknown = self.parse_known_args([self.respell(argument) for argument in arguments])
        if unknown:
            name = unknown[0].partition("=")[0]
            close = difflib.get_close_matches(name, self._option_string_actions, 1)
            kind = "flag" if name.startswith("-") else "argument"
            raise UsageError(f"Unknown {kind} {name}" + (f"; did you mean {close[0]}?" if close else "; see --help."))
        return parsed

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message.removeprefix('argument ')}.")

    def print_help(self, file: Any = None) -> None:
        if launcher_rank() == 0:
            super().print_help(file)

    def respell(self, argument: str) -> str:
        name, equals, value = argument.partition("=")
        known = {option.replace("-", "_"): option for option in self._option_string_actions}
        return known.get(name.replace("-", "_"), name) + equals + value if name.startswith("--") else argument


def whole_number(text: str) -> int:
    """Also takes 2e6 and 2_000_000."""
    try:
        if float(text).is_integer():
            return int(float(text))
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")


def number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number") from None


def add_flags(parser: argparse.ArgumentParser, title: str, cls: type, names: Sequence[str] | None = None) -> None:
    add_declared(parser, title, [one for name, one in declared(cls).items() if names is None or name in names])


def add_declared(
    parser: argparse.ArgumentParser,
    title: str,
    fields: Sequence[Declaration],
    in_help: Collection[str] | None = None,
    defaults: Flags | None = None,
) -> None:
    """Only the flags that are given end up in the namespace. Lists add up when their flag is repeated."""
    group = parser.add_argument_group(title)
    for field in fields:
        name = field.name
        kind, allowed = kind_of(field), field.metadata["allowed"]
        is_choice = allowed and not isinstance(allowed, Range)
        default = defaults.get(name, field.default) if defaults else field.metadata.get("shown", field.default)
        shown = "" if default in (None, "") else f" (default: {default})"
        text = field.metadata["help"] + shown if in_help is None or name in in_help else argparse.SUPPRESS
        keywords: Flags = {"default": argparse.SUPPRESS, "help": text}
        if kind is bool:
            keywords["action"] = argparse.BooleanOptionalAction
        elif get_origin(kind):
            metavar = {Flags: "KEY=VALUE", list[int]: "N"}.get(kind, "NAME")
            keywords |= {"action": "extend", "nargs": "*" if "empty" in field.metadata else "+", "metavar": metavar}
        else:
            keywords["type"] = {int: whole_number, float: number}.get(kind, str)
            keywords["metavar"] = f"{{{','.join(allowed)}}}" if is_choice else {int: "N", float: "X"}.get(kind)
        spellings = (f"--{spelling}" for spelling in (name, *field.metadata["aliases"]))
        action = group.add_argument(*(one for one in spellings if one not in parser._option_string_actions), **keywords)
        if is_choice:
            vars(action)["completer"] = argcomplete.ChoicesCompleter(allowed)


def build(cls: type[_Settings], parsed: argparse.Namespace) -> _Settings:
    return cls(**{name: value for name, value in vars(parsed).items() if name in declared(cls)})
