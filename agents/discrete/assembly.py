"""Putting a discrete agent's parts together from its model and options, or saying why not."""

from typing import NamedTuple

import numpy as np

from aifgym.agents.agent import State
from aifgym.agents.discrete.arrays import ModelArrays
from aifgym.agents.discrete.axes import array_name
from aifgym.agents.discrete.dirichlet import NoveltyForm
from aifgym.agents.discrete.endings import Endings, LearnedEndings, ToldEndings
from aifgym.agents.discrete.generative_model import GenerativeModel
from aifgym.agents.discrete.groups import Structure
from aifgym.agents.discrete.inference.base import Belief, Inference
from aifgym.agents.discrete.inference.exact import ExactInference
from aifgym.agents.discrete.inference.mean_field import MeanFieldInference
from aifgym.agents.discrete.perception import perceptions_for
from aifgym.agents.discrete.planners.backward import BackwardPlanner
from aifgym.agents.discrete.planners.base import Planner
from aifgym.agents.discrete.planners.sequences import SequencePlanner
from aifgym.agents.discrete.planners.sophisticated import SophisticatedPlanner
from aifgym.agents.discrete.policies import (
    checked_policies,
    controls_of_actions,
    enumerate_policies,
)
from aifgym.agents.discrete.selection import ActionSelection, ClockedSelection
from aifgym.agents.discrete.tables import distinct_rows
from aifgym.errors import AifgymError, refuse_unknown
from aifgym.spaces import Numbers
from aifgym.task import Task

INFERENCES: dict[str, type[Inference]] = {"exact": ExactInference, "mean-field": MeanFieldInference}
DEFAULT_DEPTHS = {"policies": 2, "sophisticated": 2, "backward": 500}


class Options(NamedTuple):
    """The options of `DiscreteAgent` that shape its parts."""

    depth: int | None
    policies: Numbers | None
    novelty: str
    planner: str
    inference: str
    clock: bool
    update_precision: bool
    prune: float

    def check(self, arrays: ModelArrays) -> None:
        """Refuse unknown names, and options that would have no effect or no meaning together."""
        refuse_unknown("planner", [self.planner], list(DEFAULT_DEPTHS))
        refuse_unknown("kind of inference", [self.inference], list(INFERENCES))
        for name in ("clock", "update_precision"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise AifgymError(f"{name} must be True or False, not {getattr(self, name)!r}.")
        if self.depth is not None and self.policies is not None:
            raise AifgymError("Give a depth or a list of policies, but not both.")
        if self.prune and self.planner != "sophisticated":
            raise AifgymError("Only the planner 'sophisticated' has branches to prune.")
        for_listed = {
            "a list of policies": self.policies is not None,
            "a prior over policies": arrays.E is not None,
            "update_precision": self.update_precision,
            "mean-field inference": self.inference != "exact",
        }
        for name in filter(for_listed.__getitem__, for_listed):
            if self.planner != "policies":
                raise AifgymError(
                    f"The planner {self.planner!r} cannot use {name}. Use 'policies'."
                )
        if (self.update_precision or arrays.e is not None) and not self.clock:
            raise AifgymError(
                "Habits (e) and update_precision follow policies through an episode. Turn the "
                "clock on."
            )


class Assembly:
    """Everything about an agent that does not depend on its parameters or its experience.

    Attributes:
        actions: (actions, factors): the controls that each action sets.
        inferences: one for each group of coupled factors.
        perceptions: together they follow every group.
        steered: the groups that have a choice or a terminal state. The others add the same to
            every policy's G.
    """

    def __init__(
        self,
        model: GenerativeModel,
        arrays: ModelArrays,
        task: Task,
        choices: tuple[int, ...],
        options: Options,
    ) -> None:
        options.check(arrays)
        sizes, lasts = [axis.size for axis in model.controls], task.facts.get("episode_steps")
        self.actions = controls_of_actions(choices, sizes)
        self.novelty = NoveltyForm.named(options.novelty)
        depth = options.depth
        if depth is None:
            depth = lasts if options.clock and lasts else DEFAULT_DEPTHS[options.planner]
        if options.clock and not lasts and options.depth is None and options.policies is None:
            raise AifgymError(
                "With the clock, give the episode's length as depth, or list policies."
            )
        policies = self.actions[:, None]
        if options.policies is not None:
            policies = checked_policies(options.policies, sizes)
        elif options.planner == "policies":
            policies = enumerate_policies(self.actions, depth)

        terminal = model.terminal or [[]] * len(sizes)
        steering = [f for f, size in enumerate(sizes) if size > 1 or terminal[f]] or [0]
        structure = Structure(arrays, model.A_dependencies, model.B_dependencies)
        groups = structure.groups(together=() if options.planner == "policies" else steering)
        steps = self.actions
        if options.policies is not None:
            steps = np.concatenate([steps, policies.reshape(-1, len(sizes))])
        kind = INFERENCES[options.inference]
        self.inferences = [kind(g, distinct_rows(steps[:, g.factors])[0]) for g in groups]
        self.steered = [g for g, group in enumerate(groups) if set(group.factors) & set(steering)]

        self.planner = self._planner(options, policies, depth)
        self.selection = (
            ClockedSelection(policies, self.actions, options.update_precision)
            if options.clock and options.planner == "policies"
            else ActionSelection(policies[:, :1], self.actions)
        )
        self.endings = self._endings(model, is_timed=lasts is not None)
        self._perception_of = perceptions_for(self.inferences, arrays, self.endings.evidence(False))
        self.perceptions = list(dict.fromkeys(self._perception_of))
        self._check_sizes(model, arrays, lasts)

    def belief(self, state: State, group: int) -> Belief:
        """Return one group's belief."""
        return self._perception_of[group].belief(state, group)

    def _planner(self, options: Options, policies: np.ndarray, depth: int) -> Planner:
        if options.planner == "policies":
            return SequencePlanner(self.inferences, policies, options.clock)
        exact = [one for one in self.inferences if isinstance(one, ExactInference)]
        if options.planner == "backward":
            return BackwardPlanner(exact, self.actions, depth, options.clock)
        return SophisticatedPlanner(exact, self.actions, depth, options.clock, options.prune)

    def _endings(self, model: GenerativeModel, is_timed: bool) -> Endings:
        steered = {g: self.inferences[g] for g in self.steered}
        if model.terminal is None:
            return Endings() if is_timed else LearnedEndings(steered)
        return ToldEndings(steered, model.terminal) if any(model.terminal) else Endings()

    def _check_sizes(self, model: GenerativeModel, arrays: ModelArrays, lasts: int | None) -> None:
        count, depth = len(self.planner.policies), self.planner.depth
        if arrays.E is not None and arrays.E.shape != (count,):
            name = "e" if arrays.e is not None else "policy_prior" if model.E is None else "E"
            raise AifgymError(f"{name} has shape {arrays.E.shape}, for {count} policies.")
        if self.planner.clock and lasts is not None and depth < lasts:
            raise AifgymError(
                f"With the clock a plan spans the episode, but it has {depth} steps and the "
                f"world's episodes have {lasts}. Make the policies or the depth that long."
            )
        timed = {m: C.shape[1] for m, C in enumerate(arrays.C) if C.shape[1] > 1}
        wanted = depth + 1 if self.planner.clock else lasts + 1 if lasts else None
        for m, times in timed.items():
            if times != (wanted := wanted or times):
                raise AifgymError(
                    f"{array_name('C', m, model.outcomes[m])} has {times} columns, but needs "
                    f"{wanted}: one for the first observation, and one for each move."
                )
