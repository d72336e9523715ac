"""Builds the typer application from the commands."""

from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand

from covlint.cli import check, diff, explain, inspect, match, merge, repair, report, run, why
from covlint.cli.option_groups import CommandFunction, expand_option_groups
from covlint.version import __version__

# In the order of the help text.
COMMANDS: frozendict[str, CommandFunction] = frozendict(
    run=run.run_tests,
    report=report.run_report,
    diff=diff.run_diff,
    check=check.run_check,
    why=why.run_why,
    merge=merge.run_merge,
    explain=explain.run_explain,
    rules=explain.list_rules,
    match=match.run_match,
    inspect=inspect.run_inspect,
    repair=repair.run_repair,
)


class _Command(TyperCommand):
    """A command whose help omits the Python types of its arguments, such as `<list[str]>`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for parameter in self.params:
            if isinstance(parameter, TyperArgument):  # typer has no setting for this
                parameter.display_type_rich = lambda ctx: None  # type: ignore[method-assign]


class _RunCommand(_Command):
    """A command that leaves the arguments after `--` in `ctx.args`, apart from its paths."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        separator_index = args.index("--") if "--" in args else len(args)
        test_command = args[separator_index + 1 :]
        super().parse_args(ctx, args[:separator_index])
        ctx.args = test_command
        return test_command

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "--", "COMMAND..."]


def parse_and_run(arguments: list[str]) -> None:
    # typer builds a parser for every registered command, so register only the requested one.
    command_names = [name for name in arguments[:1] if name in COMMANDS] or list(COMMANDS)
    # On Windows typer would expand the globs of --exclude too. covlint expands only paths.
    _build_app(command_names)(arguments, prog_name="covlint", windows_expand_args=False)


def _build_app(command_names: list[str]) -> typer.Typer:
    app = typer.Typer(
        help="Lint LLVM coverage data: find where llvm-cov's report of a build will fail or be "
        "wrong, and correct it.",
        callback=_declare_global_options,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in command_names:
        command_class = _RunCommand if name == "run" else _Command
        app.command(name, cls=command_class)(expand_option_groups(COMMANDS[name]))
    return app


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"covlint {__version__}")
        raise typer.Exit


def _declare_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass
