"""What a dataset holds, in words, so that a misreading is seen before it is fitted."""

import numpy as np

from aifgym.episodes import MISSED, Episodes
from aifgym.errors import listing


def summarise(data: Episodes) -> dict[str, str]:
    steps, lengths = data.steps, data.run_lengths
    each = str(lengths[0]) if np.ptp(lengths) == 0 else f"{lengths.min()} to {lengths.max()}"
    facts = {"subjects": f"{len(data.subjects)} ({listing(data.subjects, 5)})"}
    facts["trials"] = f"{lengths.sum():,}, {each} a subject; {steps.scored.sum():,} scored"
    if len(data) > len(data.subjects):
        causes = [key for key in ("block", "context") if key in steps.columns]
        restart = f"; learning starts afresh in each ({', '.join(causes)})" if causes else ""
        facts["episodes"] = f"{len(data):,}{restart}"
    if not data.task.shows_arms:
        return facts | {"actions": str(data.task.action_space), "rewards": _span(steps.rewards)}
    outcomes, shown = trial_outcomes(data)
    made, labels = steps.actions != MISSED, data.arm_labels
    shares = np.bincount(steps.actions[made], minlength=len(labels)) / max(made.sum(), 1)
    by_arm = (f"{label}: {share:.0%}" for label, share in zip(labels, shares, strict=True))
    return facts | {
        "arms": f"{len(labels)}, chosen {listing(by_arm)}",
        "misses": f"{(~made).sum():,}",
        "forced trials": f"{(made & ~steps.scored).sum():,}",
        "feedback": feedback_kind(data),
        "rewards": _span(outcomes[shown]),
    }


def trial_outcomes(data: Episodes) -> tuple[np.ndarray, np.ndarray]:
    """Each trial's (trials, arms) outcomes, and which were shown."""
    after, observations = data.observation_rows + 1, data.steps.observations
    return observations["outcomes"][after], observations["shown"][after] > 0


def feedback_kind(data: Episodes) -> str:
    steps, shown = data.steps, trial_outcomes(data)[1]
    made = steps.actions != MISSED
    offered = True if steps.available is None else steps.available
    if (shown | ~np.asarray(offered))[made].all():
        return "full"
    return "mixed" if (shown.sum(axis=1) > 1)[made].any() else "partial"


def _span(values: np.ndarray) -> str:
    return f"{values.min():g} to {values.max():g}" if values.size else "none shown"
