from . import agents as agents
from . import envs as envs
from . import fitting as fitting
from . import plots as plots
from . import rollouts as rollouts
from .agents import Model as Model
from .agents import check_agent as check_agent
from .agents import make_agent as make_agent
from .agents import model as model
from .episodes import Episodes as Episodes
from .episodes import load_episodes as load_episodes
from .errors import AifgymError as AifgymError
from .fitting import fit as fit
from .fitting import inspect as inspect
from .fitting import read_data as read_data
from .fitting import recover as recover
from .fitting import replay as replay
from .fitting import simulate as simulate
from .rollouts import benchmark as benchmark
from .rollouts import record as record
from .rollouts import rollout as rollout

__version__: str
