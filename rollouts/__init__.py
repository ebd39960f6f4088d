"""Running and recording agents, tournaments, and bridges to other libraries."""

from typing import TYPE_CHECKING

from aifgym.lazy import lazy_attributes

if TYPE_CHECKING:
    from aifgym.rollouts.minari_bridge import from_minari, to_minari
    from aifgym.rollouts.optimum import best_return
    from aifgym.rollouts.recorder import record
    from aifgym.rollouts.running import rollout
    from aifgym.rollouts.sb3_bridge import SB3Agent
    from aifgym.rollouts.standings import Standings
    from aifgym.rollouts.tournament import benchmark
else:
    __getattr__ = lazy_attributes(
        __name__,
        {
            "aifgym.rollouts.minari_bridge": ["from_minari", "to_minari"],
            "aifgym.rollouts.optimum": ["best_return"],
            "aifgym.rollouts.recorder": ["record"],
            "aifgym.rollouts.running": ["rollout"],
            "aifgym.rollouts.sb3_bridge": ["SB3Agent"],
            "aifgym.rollouts.standings": ["Standings"],
            "aifgym.rollouts.tournament": ["benchmark"],
        },
    )

__all__ = [
    "SB3Agent",
    "Standings",
    "benchmark",
    "best_return",
    "from_minari",
    "record",
    "rollout",
    "to_minari",
]
