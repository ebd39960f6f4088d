from .bridges.minari import from_minari as from_minari
from .bridges.minari import to_minari as to_minari
from .bridges.sb3 import SB3Agent as SB3Agent
from .record import record as record
from .rollout import rollout as rollout
from .tournament.benchmark import benchmark as benchmark
from .tournament.optimum import best_return as best_return
from .tournament.standings import Standings as Standings
