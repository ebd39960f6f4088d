"""Planning by listed sequences of actions: G(policy) is the sum of G over its steps.

Sequences that begin alike share those steps. Each group of factors follows only the sequences of
its own controls, so its cost does not grow with the choices of the others.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from aifgym.agents.discrete.arrays import refuse_large
from aifgym.agents.discrete.inference.base import Belief, Inference, Terms
from aifgym.agents.discrete.inference.exact import mean_field_advice
from aifgym.agents.discrete.planners.base import Outlook, Plan, Planner, Situation
from aifgym.agents.discrete.policies import places_among
from aifgym.agents.discrete.tables import distinct_rows
from aifgym.spaces import Numbers

_REMEDY = "Plan less deep, list the policies that matter, or use the planner 'backward'."


class Level(NamedTuple):
    """The distinct beginnings of one length, which are the nodes at one depth of a tree."""

    parent: np.ndarray
    branch: np.ndarray  # its place among all parents under all controls, as `move` returns them
    example: np.ndarray  # a policy that begins so
    of_policy: np.ndarray  # each policy's node


class _Step(NamedTuple):
    """What one group contributes at each node, if the episode has lasted until then."""

    terms: Terms
    survival: Numbers = 1.0  # the chance that the episode goes on
    held: Numbers = 0.0  # the utility of holding the belief for the steps that remain
    held_by_survivors: Numbers = 0.0  # the same, given that the episode goes on


def tree_of(steps: np.ndarray) -> list[Level]:
    """Return the tree of steps[policy][step], each of which is the number of a row of controls."""
    levels, node, count = [], np.zeros(len(steps), int), 1
    for step in steps.T:
        branch, example, node = np.unique(
            step * count + node, return_index=True, return_inverse=True
        )
        levels.append(Level(branch % count, branch, example, node))
        count = len(branch)
    return levels


class SequencePlanner(Planner):
    """With the clock, the steps of a policy that are already past are skipped."""

    def __init__(self, inferences: Sequence[Inference], policies: np.ndarray, clock: bool) -> None:
        super().__init__(policies, policies.shape[1], clock)
        self._steps = [places_among(policies[..., x.group.factors], x.controls) for x in inferences]
        self._trees = list(map(tree_of, self._steps))
        for inference, tree in zip(inferences, self._trees, strict=True):
            parents = 1 if self.depth == 1 else len(tree[-2].parent)
            sizes = parents, len(inference.controls), inference.numbers_per_belief()
            is_coupled = any(len(part) > 1 for part in inference.parts)
            remedy = f"{_REMEDY} {mean_field_advice()}" if is_coupled else _REMEDY
            refuse_large("The table of policies by states", *sizes, remedy=remedy)

    def plan(self, outlooks: Sequence[Outlook], situation: Situation) -> Plan:
        """Add up the groups' steps, each weighted by the chance that the episode gets that far."""
        walks = [self._walk(outlook, situation.time) for outlook in outlooks]
        common, totals, alive = self._common_tree(outlooks), Terms(0.0, 0.0, 0.0, 0.0), 1.0
        for k, level in enumerate(common):
            nodes = [self._trees[one.group][k].of_policy[level.example] for one in outlooks]
            step = _together([_at(walk[k], own) for walk, own in zip(walks, nodes, strict=True)])
            totals, alive = _at(totals, level.parent), _at(alive, level.parent)
            ended = step.held - step.survival * step.held_by_survivors
            terms = step.terms._replace(utility=step.terms.utility + ended)
            counts = self._is_ahead(k, situation.time)
            totals = Terms(*(x + counts * alive * y for x, y in zip(totals, terms, strict=True)))
            alive = alive * (jnp.where(counts, step.survival, 1.0) if self.clock else step.survival)
        return Plan(_at(totals, common[-1].of_policy))

    def _walk(self, outlook: Outlook, now: Numbers) -> list[_Step]:
        forecast, beliefs, steps = outlook.forecast, outlook.belief, []
        for k, level in enumerate(self._trees[outlook.group]):
            time, remaining = k + 1 + (0 if self.clock else now), self.depth - k - 1
            moved = _at(forecast.move(beliefs), level.branch)
            novelty_b = _at(forecast.novelty_b(beliefs), level.branch)
            step = _Step(forecast.terms(moved, time, novelty_b))
            if outlook.ending is not None and remaining:
                held = forecast.utility(moved, time + 1, remaining)
                survival, moved = _surviving(moved, outlook.ending)
                step = _Step(
                    step.terms, survival, held, forecast.utility(moved, time + 1, remaining)
                )
            if self.clock:
                pairs = zip(moved, _at(beliefs, level.parent), strict=True)
                moved = [jnp.where(self._is_ahead(k, now), new, old) for new, old in pairs]
            beliefs = moved
            steps.append(step)
        return steps

    def _is_ahead(self, step: int, now: Numbers) -> Numbers:
        return step >= now if self.clock else True

    def _common_tree(self, outlooks: Sequence[Outlook]) -> list[Level]:
        if len(outlooks) == 1:
            return self._trees[outlooks[0].group]
        steps = np.stack([self._steps[outlook.group] for outlook in outlooks], axis=-1)
        return tree_of(distinct_rows(steps.reshape(-1, len(outlooks)))[1].reshape(steps.shape[:2]))


def _surviving(beliefs: Belief, ending: Belief) -> tuple[Numbers, Belief]:
    """Return the chance that the episode goes on, and the beliefs given that it does."""
    kept = [belief * (1 - chance) for belief, chance in zip(beliefs, ending, strict=True)]
    totals = [part.sum(0) for part in kept]
    given = [part / jnp.where(x > 1e-100, x, 1.0) for part, x in zip(kept, totals, strict=True)]
    return math.prod(totals), given


def _together(steps: Sequence[_Step]) -> _Step:
    terms, survival, held, held_by_survivors = zip(*steps, strict=True)
    summed = Terms(*map(sum, zip(*terms, strict=True)))
    return _Step(summed, math.prod(survival), sum(held), sum(held_by_survivors))


def _at(tree: Numbers, nodes: np.ndarray) -> Numbers:
    """Return these nodes of every array in the tree. A plain number stands for all nodes."""

    def take(array: Numbers) -> Numbers:
        if np.ndim(array) == 0 or np.array_equal(nodes, np.arange(array.shape[-1])):
            return array
        repeats, left = divmod(len(nodes), array.shape[-1])
        if not left and np.array_equal(nodes, np.arange(len(nodes)) % array.shape[-1]):
            *lead, count = array.shape
            return jnp.broadcast_to(array[..., None, :], (*lead, repeats, count)).reshape(*lead, -1)
        return jnp.asarray(array)[..., nodes]

    return jax.tree.map(take, tree)
