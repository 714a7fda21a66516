"""Help pages that show how a command is typed, and no Python types."""

from typing import Any

from typer.core import TyperCommand, TyperGroup


def _untyped(option: Any) -> Any:
    if option is not None:
        option.metavar = ""
    return option


class Program(TyperGroup):
    def get_params(self, ctx: Any) -> Any:
        return [_untyped(option) for option in super().get_params(ctx)]


class Command(TyperCommand):
    def get_help_option(self, ctx: Any) -> Any:
        return _untyped(super().get_help_option(ctx))

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [
            "[OPTIONS]",
            *(str(one.metavar) for one in self.params if one.param_type_name == "argument"),
        ]
