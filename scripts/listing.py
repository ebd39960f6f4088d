"""`aifgym list`: the worlds and the agents, with their options and parameters."""

import inspect
import textwrap
from typing import Any

import click


@click.command("list")
def command() -> None:
    """Show the worlds, the agents and models, and their parameters."""
    import gymnasium as gym

    from aifgym.agents import MODELS
    from aifgym.envs import WORLDS

    click.echo("Worlds, with their options")
    for name in WORLDS:
        world = type(gym.make(name).get_wrapper_attr("world"))
        _entry(name, world, _options(world, gym.spec(name).kwargs))
    click.echo("\nAgents and models. Parameters are name=default[bounds], with a * where fitted.")
    for name, model in MODELS.items():
        details = " ".join(_parameter(model, key) for key in model.agent.declared_parameters())
        if options := _options(model.agent, model.options):
            details += f"; options: {options}"
        _entry(name, model.agent, details)


def _parameter(model: Any, name: str) -> str:
    parameter = model.agent.declared_parameters()[name]
    value, fitted = model.fixed.get(name, parameter.default), "*" if name in model.free else ""
    return f"{name}={value:g}[{parameter.low:g},{parameter.high:g}]{fitted}"


def _options(kind: type, given: dict[str, Any]) -> str:
    """Each with its default, unless that is decided later."""
    defaults = {name: x.default for name, x in inspect.signature(kind).parameters.items()} | given
    defaults.pop("task", None)
    return " ".join(
        name if default is None else f"{name}={default}".replace(" ", "")
        for name, default in defaults.items()
    )


def _entry(name: str, described: type, details: str) -> None:
    click.echo(f"  {name}: {(inspect.getdoc(described) or '').splitlines()[0]}")
    if details:
        click.echo(textwrap.indent(textwrap.fill(details, 94), "      "))
