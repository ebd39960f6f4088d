"""Reading a formula. Formulaic parses it, and nothing in it is ever evaluated."""

import ast
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from aifgym.errors import AifgymError, listing

_EXAMPLE = '"alpha ~ group + age"'
_MOST_CHARACTERS = 1000
_MOST_PRODUCTS = 8  # each * can double the number of terms


class Factor(NamedTuple):
    """A column that a formula names."""

    column: str
    as_labels: bool = False  # true for C(column), whose numbers are then names of levels
    reference: str | None = None  # the level that the others are compared with


Term = tuple[Factor, ...]
"""One column, or the several of an interaction."""


class Formula(NamedTuple):
    """The parameters left of the ~, or none for every free one, and the terms right of it."""

    text: str
    parameters: tuple[str, ...]
    terms: tuple[Term, ...]


def read_formulas(effects: str | Sequence[str] | None) -> list[Formula]:
    """Return the formulas in one text, or in a list of them."""
    texts = [] if effects is None else effects if isinstance(effects, list | tuple) else [effects]
    return [_read(text) for text in texts]


def _read(text: object) -> Formula:
    import formulaic  # slow to import, and most fits have no formula

    if not isinstance(text, str) or text.count("~") != 1 or "|" in text:
        raise AifgymError(
            f"Write a formula as {_EXAMPLE}, not {text!r}. Each subject's own intercept and slopes "
            "are implied, so it needs no (1 | subject)."
        )
    if len(text) > _MOST_CHARACTERS or text.count("*") > _MOST_PRODUCTS:
        raise AifgymError(
            f"A formula may have {_MOST_CHARACTERS} characters and {_MOST_PRODUCTS} signs *. "
            "Use fewer terms."
        )
    try:
        parsed: Any = formulaic.Formula(text)
    except (formulaic.errors.FormulaicError, SyntaxError, ValueError) as error:
        problem = str(error).partition("\n")[0]
        raise AifgymError(f"Cannot read {text!r}: {problem} Write it as {_EXAMPLE}.") from None
    left, right = getattr(parsed, "lhs", ()), list(getattr(parsed, "rhs", parsed))
    if len(right) < 2 or str(right[0]) != "1":
        raise AifgymError(
            f"{text!r} needs a column after the ~, and must keep its intercept, as in {_EXAMPLE}. "
            "Each group's own value is in the by_group table."
        )
    terms = tuple(tuple(_factor(text, factor) for factor in term.factors) for term in right[1:])
    named = _columns_in(text, formulaic.parser.DefaultFormulaParser().get_ast(text).args[-1])
    if lost := named - {factor.expr for term in right for factor in term.factors}:
        raise _no_arithmetic(text, f"leave {listing(sorted(lost))} out")
    return Formula(text, tuple(map(str, left)), terms)


def _columns_in(text: str, node: Any) -> set[str]:
    """Those under a node of the parsed formula. In a formula, age^2 and age * age are just age."""
    if not hasattr(node, "operator"):
        return set() if node.kind.value == "value" else {node.token}
    sides = [_columns_in(text, side) for side in node.args]
    columns = set().union(*sides)
    is_product = node.operator.symbol in ("*", ":", "/")
    squared = set.intersection(*sides) if is_product else set()
    if node.operator.symbol in ("^", "**") and len(columns) == 1:
        squared = columns
    if squared:
        raise _no_arithmetic(text, f"have {min(squared)} once, and no power of it")
    return columns


def _no_arithmetic(text: str, outcome: str) -> AifgymError:
    return AifgymError(
        f"The signs in a formula are not arithmetic, so {text!r} would {outcome}. Put a square or "
        "a difference in a column of its own. If a column's name has such a sign, write it between "
        "backticks, as in `pre-test`."
    )


def _factor(text: str, factor: Any) -> Factor:
    if factor.eval_method.value == "lookup":
        return Factor(factor.expr)
    try:
        as_python = re.sub(r"`([^`]+)`", lambda quoted: repr(quoted[1]), factor.expr)
        call: Any = ast.parse(as_python, mode="eval").body
        column, *others = call.args
        name = column.id if isinstance(column, ast.Name) else str(ast.literal_eval(column))
        references = [str(ast.literal_eval(_innermost(x))) for x in (*others, *call.keywords)]
        if call.func.id == "C" and len(references) < 2:
            return Factor(name, True, *references)
    except (SyntaxError, AttributeError, ValueError):
        pass
    raise AifgymError(
        f"{factor.expr} in {text!r} is not a column. A formula takes columns, with + * and : "
        "between them, and C(column) or C(column, 'reference level') for labels. Put any other "
        "calculation in a column of its own."
    )


def _innermost(node: ast.expr | ast.keyword) -> ast.expr:
    """The level in patsy's Treatment("a") and formulaic's contr.treatment(base="a")."""
    if isinstance(node, ast.keyword):
        if node.arg not in ("reference", "base"):
            raise ValueError(node.arg)
        return _innermost(node.value)
    if isinstance(node, ast.Call) and ast.unparse(node.func) in ("Treatment", "contr.treatment"):
        arguments: list[ast.expr | ast.keyword] = [*node.args, *node.keywords]
        (only,) = arguments
        return _innermost(only)
    return node
