"""Print docs/commands.md, from the declarations that `--help` shows. `make docs` runs this."""

import typer

from knncli.cli.main import make_app

INTRODUCTION = """\
# Commands

This page is generated from the commands' own help by `make docs`.
[scripting.md](scripting.md) covers exit codes, gates, configs and JSON.
"""


def reference():
    program = typer.main.get_command(make_app())
    commands = program.commands
    sections, shared = [INTRODUCTION], {}
    for name, command in commands.items():
        arguments = [one.metavar for one in command.params if one.param_type_name == "argument"]
        rows = [option_row(one) for one in command.params if one.param_type_name == "option"]
        panels = [one.rich_help_panel for one in command.params if one.param_type_name == "option"]
        own = []
        for panel, row in zip(panels, rows, strict=True):
            if panel in ("Reading tables", "Running"):
                shared.setdefault(row, []).append(name)
            else:
                own.append(row)
        table = "\n| Option | |\n|---|---|\n" + "".join(f"{row}\n" for row in own) if own else ""
        sections.append(
            f"## {name}\n\n`knncli {name} {' '.join(arguments)}`\n\n{command.help}\n{table}"
        )

    def takers(names):
        others = [name for name in commands if name not in names]
        return (
            ", ".join(names) if len(others) > 2 else f"not {', '.join(others)}" if others else "all"
        )

    rows = "".join(f"{row} {takers(names)} |\n" for row, names in shared.items())
    return "\n".join(
        [*sections, f"## Shared options\n\n| Option | | Commands |\n|---|---|---|\n{rows}"]
    )


def option_row(option):
    flags = " ".join([", ".join(option.opts), option.metavar or ""]).strip().replace("|", "\\|")
    return f"| `{flags}` | {option.help} |"


if __name__ == "__main__":
    print(reference(), end="")
