"""Where in a user's code each operation of a trace was written."""

import dis
import linecache
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

import jax

_JAX = str(Path(jax.__file__).parent)
_AGENTS = str(Path(__file__).parents[2])
_KEYWORDS_PAST_THE_END = {"mode", "fill_value"}


class Origin(NamedTuple):
    """The call, from outside JAX, that led to an operation."""

    code: CodeType
    offset: int  # of the call among the code's instructions
    through: tuple[str, ...]  # the functions of JAX that it went through, outermost first

    @property
    def is_users(self) -> bool:
        """Whether the code is not that of our own agents."""
        return not Path(self.code.co_filename).is_relative_to(_AGENTS)

    @property
    def names_a_mode(self) -> bool:
        """Whether the call says what an index past the end means.

        A trace is the same for mode="drop" as for no mode, so this is read from the call. Its
        keywords are the last constant before it.
        """
        before = [x for x in dis.get_instructions(self.code) if x.offset <= self.offset][-3:]
        constants = [self.code.co_consts[x.arg or 0] for x in before if x.opcode in dis.hasconst]
        return any(isinstance(x, tuple) and _KEYWORDS_PAST_THE_END & set(x) for x in constants)

    def __str__(self) -> str:
        line = next(n for start, end, n in self.code.co_lines() if start <= self.offset < end)
        text = linecache.getline(self.code.co_filename, line or 0).strip()
        return f"{self.code.co_name}, line {line}" + (f" (`{text}`)" if text else "")


def origin_of(equation: Any) -> Origin | None:
    """Return the origin of one equation of a trace, if JAX has kept it."""
    if (stack := equation.source_info.traceback) is None:
        return None
    through: tuple[str, ...] = ()
    for code, offset in zip(*stack.raw_frames(), strict=True):
        if not is_in_jax(code.co_filename):
            return Origin(code, offset, through)
        through = (code.co_name, *through)
    return None


def is_in_jax(file: str | None) -> bool:
    """Return whether a source file is part of JAX."""
    return Path(file or "").is_relative_to(_JAX)
