"""The command's cache of compiled code. The library itself changes no global setting."""

import os
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

_FAILURE = r"Error (reading|writing) persistent compilation cache entry for '(\w+)'"


def use_compilation_cache() -> None:
    """Have JAX keep compiled code between commands, unless the user has chosen a folder for it."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "aifgym"
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    if os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder)) != str(folder):
        return
    show = warnings.showwarning

    def mend_or_show(message: Warning | str, *others: Any) -> None:
        """JAX compiles again when an entry is damaged, but never writes over it."""
        if (failure := re.match(_FAILURE, str(message))) is None:
            return show(message, *others)
        with suppress(OSError):
            for entry in folder.glob(f"{failure[2]}-*") if failure[1] == "reading" else ():
                entry.unlink()
        return None

    warnings.filterwarnings("always", _FAILURE)
    warnings.showwarning = mend_or_show  # type: ignore[assignment]
