"""Typer's command classes, for parameters that are plain text, which `declare.py` checks."""

from functools import partial
from typing import Any

from typer.core import TyperCommand, TyperGroup


def _untyped(parameter: Any) -> Any:
    """The same parameter, with no Python type in its help, and its text passed on as typed."""
    if parameter.param_type_name == "option" and parameter.is_flag:
        parameter.metavar = ""
    # Typer would load pydantic to check that text is text, which takes a seventh of a small job.
    parameter.process_value = partial(_as_typed, parameter)
    return parameter


def _as_typed(parameter: Any, ctx: Any, value: Any) -> Any:
    is_text = isinstance(value, str | list | tuple) and len(value) > 0
    if is_text or (value is None and not parameter.required):
        return value
    return type(parameter).process_value(parameter, ctx, value)


class Program(TyperGroup):
    def get_params(self, ctx: Any) -> Any:
        return [*map(_untyped, super().get_params(ctx))]


class Command(TyperCommand):
    def get_params(self, ctx: Any) -> Any:
        return [*map(_untyped, super().get_params(ctx))]

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [
            "[OPTIONS]",
            *(str(one.metavar) for one in self.params if one.param_type_name == "argument"),
        ]
