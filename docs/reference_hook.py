"""Fills the reference page with every public name, when MkDocs builds the manual."""

import inspect
from importlib import import_module

PACKAGES = ("aifgym", "aifgym.agents", "aifgym.rollouts", "aifgym.fitting", "aifgym.plots")


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri != "reference.md":
        return markdown
    listed = set()
    for package in map(import_module, PACKAGES):
        markdown += f"\n## {package.__name__}\n"
        for name in package.__all__:
            member = getattr(package, name)
            if (inspect.isclass(member) or inspect.isfunction(member)) and member not in listed:
                listed.add(member)
                markdown += f"\n::: {member.__module__}.{member.__name__}\n"
    return markdown
