"""The series of a point mass's episode, for figures and animations."""

from typing import Any

import numpy as np

from aifgym.episodes import Episodes


class Trace:
    """An episode's series, with an entry for each moment at which an action was chosen."""

    def __init__(self, episodes: Episodes, index: int) -> None:
        steps, physics = episodes.episode(index), episodes.task.facts["physics"]
        observed, _, self.target = np.split(steps.observations[:-1], 3, axis=1)
        self.position = steps.infos["position"][:-1] if "position" in steps.infos else observed
        self.friction = steps.infos["friction"][1:] if "friction" in steps.infos else None
        self.force = physics["max_force"] * steps.actions.clip(-1, 1)
        self.time = physics["dt"] * np.arange(len(self.force))
        self.beliefs, self.axes = steps.beliefs, observed.shape[1]
        self.title = episodes.metadata.get("agent", "")
        self.changes = np.flatnonzero(np.diff([0] if self.friction is None else self.friction)) + 1
        self.sigma = None
        if {"mean", "sigma"} <= self.beliefs.keys():
            sigma = self.beliefs["sigma"].reshape(len(self.time), -1)
            self.sigma = np.broadcast_to(sigma, observed.shape)

    def ellipse(self, step: int) -> dict[str, Any]:
        """The two-sigma ellipse of the first two axes, as the properties of a patch.

        With one axis, it is a thin bar at that time.
        """
        assert self.sigma is not None
        if self.axes == 1:
            centre = self.time[step], self.beliefs["mean"][step, 0]
            return {
                "center": centre,
                "width": self.time[-1] / 30,
                "height": 4 * self.sigma[step, 0],
            }
        covariance = np.diag(self.sigma[step] ** 2)
        if "covariance" in self.beliefs:
            covariance = self.beliefs["covariance"][step]
        variances, directions = np.linalg.eigh(covariance[:2, :2])
        width, height = 4 * np.sqrt(variances)
        angle = np.degrees(np.arctan2(directions[1, 0], directions[0, 0]))
        return {
            "center": self.beliefs["mean"][step, :2],
            "width": width,
            "height": height,
            "angle": angle,
        }
