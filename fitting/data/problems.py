"""Gathering everything that is wrong with some data into one error."""

from collections.abc import Callable, Iterable
from textwrap import indent

from aifgym.errors import AifgymError

_MOST_SHOWN = 20


class StructureError(AifgymError):
    """The user must say which column is which, and so is shown the columns."""


class Remark(AifgymError):
    """It does not stop the reading, but is worth knowing if something else does."""


class Problems(AifgymError):
    """One or more errors, as one."""

    errors: list[AifgymError]


def check_each(
    rule: Callable[..., object], items: Iterable[object], columns: Callable[[], str] = str
) -> None:
    """Call the rule on every item, and then raise one error with all that it raised.

    `columns` describes the table's columns, for an error about structure.
    """
    found: dict[str, AifgymError] = {}
    for item in items:
        try:
            rule(item)
        except AifgymError as error:
            # Rules that need the same thing fail alike for want of it.
            found |= {str(one): one for one in getattr(error, "errors", [error])}
    if not all(isinstance(error, Remark) for error in found.values()):
        raise together(list(found.values()), columns)


def together(errors: list[AifgymError], columns: Callable[[], str] = str) -> Problems:
    """Return one error that lists these."""
    texts = [str(error) for error in errors[:_MOST_SHOWN]]
    if len(errors) > 1:
        rest = f" These are the first {len(texts)}." if len(errors) > len(texts) else ""
        listed = (f"-{indent(text, '  ')[1:]}" for text in texts)
        texts = [f"There are {len(errors)} things to settle.{rest}", *listed]
    if any(isinstance(error, StructureError) for error in errors):
        texts.append(columns())
    problems = Problems("\n".join(texts).rstrip())
    problems.errors = errors
    return problems
