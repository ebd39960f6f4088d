"""The agent interface, the built-in agents, and what is needed to write another."""

from aifgym.agents.agent import Agent, State, Step, Values
from aifgym.agents.bandit.base import BanditAgent, Trial
from aifgym.agents.bandit.counterfactual import CounterfactualLearner
from aifgym.agents.bandit.delta_rule import DeltaRule, OneRateLearner
from aifgym.agents.bandit.hybrid import HybridLearner
from aifgym.agents.bandit.kalman import KalmanLearner
from aifgym.agents.bandit.variants import ConfirmationLearner, Decay, Lapse, Perseveration
from aifgym.agents.catalogue import MODELS, make_agent, model
from aifgym.agents.check import check_agent
from aifgym.agents.discrete.agent import DiscreteAgent
from aifgym.agents.discrete.dirichlet import information_gain, novelty
from aifgym.agents.discrete.generative_model import GenerativeModel
from aifgym.agents.discrete.hint import HintAgent
from aifgym.agents.discrete.reporting import policy_table
from aifgym.agents.discrete.tmaze_model import tmaze_model
from aifgym.agents.distributions import Gaussian, Probabilities, Softmax
from aifgym.agents.engine.actor import Actor
from aifgym.agents.engine.vector_actor import VectorActor
from aifgym.agents.models import Model
from aifgym.agents.parameter import Parameter
from aifgym.agents.point_mass.base import PointMassAgent

__all__ = [
    "MODELS",
    "Actor",
    "Agent",
    "BanditAgent",
    "ConfirmationLearner",
    "CounterfactualLearner",
    "Decay",
    "DeltaRule",
    "DiscreteAgent",
    "Gaussian",
    "GenerativeModel",
    "HintAgent",
    "HybridLearner",
    "KalmanLearner",
    "Lapse",
    "Model",
    "OneRateLearner",
    "Parameter",
    "Perseveration",
    "PointMassAgent",
    "Probabilities",
    "Softmax",
    "State",
    "Step",
    "Trial",
    "Values",
    "VectorActor",
    "check_agent",
    "information_gain",
    "make_agent",
    "model",
    "novelty",
    "policy_table",
    "tmaze_model",
]
