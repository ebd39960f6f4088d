"""Recording a user's own loop, with any agent or none."""

from collections.abc import Mapping
from typing import Any, SupportsFloat, overload

import gymnasium as gym
import numpy as np

from aifgym.agents.engine.actor import BaseActor
from aifgym.autoreset import SlotTracker
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError
from aifgym.metadata import Metadata
from aifgym.rollouts.engine.transition_log import TransitionLog
from aifgym.spaces import Numbers, Observation
from aifgym.task import Task, describe_env


@overload
def record(env: gym.Env, agent: object = None) -> "Recorder": ...
@overload
def record(env: gym.vector.VectorEnv, agent: object = None) -> "VectorRecorder": ...
def record(
    env: gym.Env | gym.vector.VectorEnv, agent: object = None
) -> "Recorder | VectorRecorder":
    """Wrap an environment, or a vector one, so that `.episodes()` returns all that it has played.

    Give the agent too, to keep its parameters, beliefs and log-probabilities.
    """
    if isinstance(env, gym.vector.VectorEnv):
        return VectorRecorder(env, agent)
    return Recorder(env, agent)


def describe_agent(agent: object) -> Metadata:
    """Return what a recording's metadata say of an agent: for one of ours, all its settings."""
    if isinstance(agent, BaseActor):
        return agent.describe()
    return {} if agent is None else {"agent": type(agent).__name__}


def describe_runs(runs: list[Metadata]) -> Metadata:
    """Runs of one agent get a value each where their parameters differ. A mixture gets no name."""
    if len({repr((run.get("agent"), run.get("options"))) for run in runs}) != 1:
        return {}
    if len(runs) == 1 or "parameters" not in runs[0]:
        return runs[0]
    by_name = {name: [run["parameters"][name] for run in runs] for name in runs[0]["parameters"]}
    return runs[0] | {"parameters": {n: x if len(set(x)) > 1 else x[0] for n, x in by_name.items()}}


class _Recording:
    env: Any

    def _begin(self, agent: Any) -> None:
        self.agent, self._log = agent, TransitionLog(Task.of(self.env))
        self._seed: Any = None
        self._agents: dict[int, Metadata] = {}  # a description for each run that has steps

    def episodes(self) -> Episodes:
        """Everything so far. An episode that has not ended is included, and marked unfinished."""
        about: Metadata = {"env": describe_env(self.env), "seed": self._seed}
        return self._log.episodes(about | describe_runs(list(self._agents.values())))

    def _decision(self, action: Any) -> tuple[Any, Mapping]:
        """The agent has not observed this step yet, so these are what it chose by."""
        if isinstance(self.agent, BaseActor) and not self.agent.has_begun:
            return None, {}  # someone else is playing, such as Gymnasium's checker
        scores = hasattr(self.agent, "log_prob") and getattr(self.agent, "has_likelihood", True)
        beliefs = getattr(self.agent, "beliefs", None)
        log_prob = self.agent.log_prob(action) if scores else None
        return log_prob, beliefs if isinstance(beliefs, Mapping) else {}


class Recorder(_Recording, gym.Wrapper, gym.utils.RecordConstructorArgs):
    """An environment that keeps all that is played in it. Make one with `record`."""

    def __init__(self, env: gym.Env, agent: object = None) -> None:
        # An environment made from this one's spec records too, but has no agent.
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)
        self._begin(agent)
        self._run, self._running = np.zeros(1, int), False

    def new_run(self, agent: object = None) -> None:
        """Count later episodes as another learner's."""
        self._run, self._running, self.agent = self._run + 1, False, agent

    def reset(
        self, *, seed: int | None = None, options: dict | None = None
    ) -> tuple[Observation, dict]:
        """Reset the environment, and begin recording an episode."""
        observation, info = self.env.reset(seed=seed, options=options)
        self._seed = seed if self._seed is None else self._seed
        self._log.add_observations(self._run, None, observation, info, first=True)
        self._running = True
        return observation, info

    def step(self, action: Numbers) -> tuple[Observation, SupportsFloat, bool, bool, dict]:
        """Step the environment, and record the transition."""
        if not self._running:
            raise AifgymError("The episode has ended or not begun. Call reset before step.")
        decision = self._decision(action)
        if (run := int(self._run[0])) not in self._agents:
            self._agents[run] = describe_agent(self.agent)
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._log.add_steps(self._run, None, (action, reward, terminated, truncated), *decision)
        self._log.add_observations(self._run, None, observation, info, first=False)
        self._running = not (terminated or truncated)
        return observation, reward, terminated, truncated, info


class VectorRecorder(_Recording, gym.vector.VectorWrapper):
    """A vector environment that keeps all that is played in it, with each slot as a run."""

    def __init__(self, env: gym.vector.VectorEnv, agent: object = None) -> None:
        gym.vector.VectorWrapper.__init__(self, env)
        self._begin(agent)
        self._tracker, self._agents = SlotTracker(env), {0: describe_agent(agent)}

    def reset(
        self, *, seed: int | list[int] | None = None, options: dict | None = None
    ) -> tuple[Observation, dict]:
        """Reset the slots, and begin recording an episode in each."""
        started = self._tracker.checked_mask((options or {}).get("reset_mask"))
        observations, info = self.env.reset(seed=seed, options=options)
        self._seed = seed if self._seed is None else self._seed
        self._add(started, observations, info, first=True)
        self._tracker.reset(started)
        return observations, info

    def step(self, actions: Numbers) -> tuple[Observation, Numbers, Numbers, Numbers, dict]:
        """Step the slots, and record each one's transition or new episode."""
        decision = self._decision(actions)
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        ended = terminated | truncated
        stepped, reached, started = events = self._tracker.read(observations, ended, info)
        step = (actions, rewards, terminated, truncated)
        self._log.add_steps(np.flatnonzero(stepped), stepped, step, *decision)
        self._add(stepped & ~started, reached, info, first=False)
        self._add(stepped & started, reached, info.get("final_info", {}), first=False)
        self._add(started, observations, info, first=True)
        self._tracker.note(events, ended)
        return observations, rewards, terminated, truncated, info

    def _add(self, slots: np.ndarray, observations: Any, info: dict, first: bool) -> None:
        if not isinstance(info, Mapping):
            raise AifgymError("The recorder needs a dict of infos. Put DictInfoToList outside it.")
        if slots.any():
            self._log.add_observations(np.flatnonzero(slots), slots, observations, info, first)
