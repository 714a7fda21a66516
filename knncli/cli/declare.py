"""Turn a function that takes groups of options into a Typer command with flags and a config."""

import inspect
from collections.abc import Callable
from dataclasses import Field, fields, is_dataclass
from keyword import iskeyword
from typing import Annotated, Any

import typer

from knncli.errors import UsageError, did_you_mean, quoted
from knncli.options import Option
from knncli.parsers import column_names, one_of, parsed

ModelPath = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", help="A model that fit saved, or - for standard input.", hidden=True
    ),
]
_DATA_HELP = "CSV, TSV, Parquet, JSON Lines or .xlsx files, a Parquet folder, or - for a pipe."
Data = Annotated[list[str], typer.Argument(metavar="DATA...", help=_DATA_HELP, hidden=True)]
OptionalData = Annotated[
    list[str] | None, typer.Argument(metavar="[DATA...]", help=_DATA_HELP, hidden=True)
]

_SWITCH_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def as_typer_command(function: Callable[..., None]) -> Callable[..., None]:
    """Each parameter whose type is a dataclass of options becomes that class's flags."""
    parameters = inspect.signature(function).parameters.values()
    groups: dict[str, Any] = {
        one.name: one.annotation for one in parameters if is_dataclass(one.annotation)
    }
    declared = {item.name: (item, group) for group in groups.values() for item in fields(group)}

    def command(**given: Any) -> None:
        values = (
            _from_config(given["config"], declared, function.__name__) if given["config"] else {}
        )
        for name, (item, _) in declared.items():
            if (typed := given.pop(name)) not in (None, False, []):
                values[name] = _parse(_flag(name), _option(item), typed)
        for parameter, group in groups.items():
            given[parameter] = group(
                **{item.name: values[item.name] for item in fields(group) if item.name in values}
            )
        function(**given)

    arguments = [
        one.replace(
            kind=one.KEYWORD_ONLY,
            default=None if one.annotation.__metadata__[0].metavar.startswith("[") else one.empty,
        )
        for one in parameters
        if one.name not in groups
    ]
    flags = [_parameter(item, group.heading) for item, group in declared.values()]
    command.__signature__ = inspect.Signature(arguments + flags)  # type: ignore[attr-defined]
    command.__annotations__ = {one.name: one.annotation for one in arguments + flags}
    command.__name__, command.__doc__ = function.__name__, function.__doc__
    return command


def argument_help(function: Callable[..., None]) -> str:
    """In place of Typer's own list of arguments, which shows their Python types."""
    parameters = inspect.signature(function).parameters.values()
    arguments = [
        one.annotation.__metadata__[0] for one in parameters if not is_dataclass(one.annotation)
    ]
    return "\n\n".join(f"**{one.metavar.strip('[.]')}**: {one.help}" for one in arguments)


def _option(item: Field[Any]) -> Option:
    option: Option = item.metadata["option"]
    return option


def _flag(name: str) -> str:
    return "--" + name.rstrip("_").replace("_", "-")  # as in from_, which Python reserves


def _parameter(item: Field[Any], heading: str) -> inspect.Parameter:
    """Typer only collects the text; `_parse` checks it, as it does a config's."""
    option = _option(item)
    kind = bool if not option.metavar else list[str] | None if option.repeatable else str | None
    names = [name for name in (option.short, _flag(item.name)) if name]
    flag = typer.Option(*names, help=option.help, metavar=option.metavar, rich_help_panel=heading)
    default = None if option.metavar else False
    return inspect.Parameter(
        item.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, flag]
    )


def _parse(label: str, option: Option, typed: bool | str | list[str]) -> Any:
    if not option.metavar:
        return _SWITCH_WORDS[parsed(label, one_of(_SWITCH_WORDS), typed)]
    if not option.repeatable:
        if isinstance(typed, list) and "=" in option.metavar and len(typed) == 1:
            typed = typed[0]  # a mapping with one key
        if isinstance(typed, list):
            raise UsageError(f"{label} takes one value, not a list.")
        return parsed(label, option.parse, typed)
    texts = typed if isinstance(typed, list) else [typed]
    return tuple(value for text in texts for value in parsed(label, option.parse, text))


def _from_config(
    path: str, declared: dict[str, tuple[Field[Any], Any]], command: str
) -> dict[str, Any]:
    from knncli.files.config import read_config

    values = {}
    for key, value in read_config(path).items():
        name = key.replace("-", "_") + "_" * iskeyword(key)
        if name not in declared or name == "config":
            hint = did_you_mean(key, (_flag(known)[2:] for known in declared if known != "config"))
            raise UsageError(f"{path}: {quoted(key)} is not an option of {command}.{hint}")
        if name in values:
            raise UsageError(f"{path}: {quoted(key)} is given twice.")
        option = _option(declared[name][0])
        if isinstance(value, dict):
            if "=" not in option.metavar:
                raise UsageError(f"{path}: {key} does not take names and values.")
            value = [f"{figure}={limit}" for figure, limit in value.items()]
        elif isinstance(value, list) and option.parse is column_names:
            value = ['"' + item.replace('"', '""') + '"' for item in value]  # an item is one name
        values[name] = _parse(f"{path}: {key}", option, value)
    return values
