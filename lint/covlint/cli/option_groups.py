"""Lets a command take a dataclass of options as one parameter, which typer does not support."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from inspect import Parameter, Signature, signature
from typing import Any

type CommandFunction = Callable[..., None]


def expand_option_groups(command: CommandFunction) -> CommandFunction:
    """Return a wrapper of `command` with one parameter for each field of its dataclass parameters.

    typer reads the wrapper's signature. The wrapper constructs the dataclasses for `command`.
    """
    parameters: list[Parameter] = []
    group_types: dict[str, Any] = {}
    for name, parameter in signature(command).parameters.items():
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation):
            group_types[name] = parameter.annotation
            parameters += [
                Parameter(
                    field.name, Parameter.KEYWORD_ONLY, default=field.default, annotation=field.type
                )
                for field in fields(parameter.annotation)
            ]
        else:
            parameters.append(parameter.replace(kind=Parameter.KEYWORD_ONLY))

    def call_command(**arguments: Any) -> None:
        groups = {
            name: group_type(**{f.name: arguments.pop(f.name) for f in fields(group_type)})
            for name, group_type in group_types.items()
        }
        command(**arguments, **groups)

    call_command.__doc__ = command.__doc__
    call_command.__annotations__ = {
        parameter.name: parameter.annotation for parameter in parameters
    }
    call_command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    return call_command
