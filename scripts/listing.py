import inspect
import textwrap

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
        _entry(name, world, ", ".join(inspect.signature(world).parameters))
    click.echo("\nAgents and models. Parameters are name=default[bounds], with a * where fitted.")
    for name, model in MODELS.items():
        parameters = [
            f"{key}={model.fixed.get(key, p.default):g}"
            + f"[{p.low:g},{p.high:g}]{'*' * (key in model.free)}"
            for key, p in model.agent.declared_parameters().items()
        ]
        options = f"; options: {', '.join(model.option_names)}" * bool(model.option_names)
        _entry(name, model.agent, " ".join(parameters) + options)


def _entry(name: str, described: type, details: str) -> None:
    click.echo(f"  {name}: {(inspect.getdoc(described) or '').splitlines()[0]}")
    if details:
        click.echo(textwrap.indent(textwrap.fill(details, 94), "      "))
