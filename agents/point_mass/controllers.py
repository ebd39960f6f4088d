"""Classical controllers, as baselines."""

from jax import Array

from aifgym.agents.agent import State, Values
from aifgym.agents.parameter import Parameter
from aifgym.agents.point_mass.base import ObservingAgent, sense
from aifgym.agents.point_mass.regulator import feedback, settled_regulator


class PdController(ObservingAgent):
    """u = kp (g - o) - kd o_v."""

    parameters = {
        "kp": Parameter(20.0, 0.0, 1000.0, log=True, resolution=0.1),
        "kd": Parameter(6.0, 0.0, 100.0, log=True, resolution=0.1),
    }

    def on_observation(self, p: Values, state: State, observation: Array) -> State:
        """Return the force, within its limit."""
        position, velocity, target = sense(observation)
        return {"force": self.limited(p.kp * (target - position) - p.kd * velocity)}


class LqrController(ObservingAgent):
    """The saturated linear-quadratic regulator for the world's cost and `assumed_friction`."""

    parameters = {"assumed_friction": Parameter(0.5, 0.0, 50.0, log=True)}

    def before_observing(self, p: Values) -> State:
        """Return the gain, which is worked out once."""
        return {"gain": settled_regulator(self.physics, p.assumed_friction)[1]}

    def on_observation(self, p: Values, state: State, observation: Array) -> State:
        """Return the regulator's force, within its limit."""
        force = feedback(self.physics, state["gain"], *sense(observation))
        return {"gain": state["gain"], "force": self.limited(force)}
