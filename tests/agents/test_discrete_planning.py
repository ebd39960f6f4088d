"""Dependencies, ends, the clock and the three planners, against plain matrices and recursion."""

import itertools
import math

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy import special

import aifgym
from aifgym import AifgymError
from aifgym.agents import GenerativeModel, tmaze_model
from aifgym.agents.discrete.planners import sophisticated
from aifgym.rollouts.loop import play_episode

TERMS = ("utility", "state_gain", "novelty_a", "novelty_b")
# Factors 0 and 2 are coupled, 1 is steered on its own, and 3 is only watched.
TANGLED = (
    (3, 2, 4, 2),
    (2, 2, 1, 1),
    (3, 2, 2, 2),
    [[2, 0], [1], [3], [0]],
    [[0], [1], [2, 0], [3]],
)
PAIR = ((5, 2), (2, 1), (5, 2), [[0], [1, 0]], [[0], [0, 1]])


def spaces_only(model):
    env, choices = gym.Env(), [axis.size for axis in model.controls if axis.size > 1]
    env.observation_space = gym.spaces.MultiDiscrete([axis.size for axis in model.outcomes])
    env.action_space = gym.spaces.Discrete(math.prod(choices))
    return env


def random_arrays(seed, shape, controls, outcomes, A_dependencies, B_dependencies, zeros=0.0):
    """The keywords of a model, in which a share of the entries of A and B are 0."""
    random = np.random.default_rng(seed)

    def table(*sizes):
        x = random.gamma(1, size=sizes) + 0.01
        x *= (random.random(sizes) > zeros) | (x == x.max(0))
        return x / x.sum(0)

    moves = zip(shape, B_dependencies, controls, strict=True)
    senses = zip(outcomes, A_dependencies, strict=True)
    return {
        "A": [table(n, *(shape[f] for f in own)) for n, own in senses],
        "B": [table(n, *(shape[f] for f in own), u) for n, own, u in moves],
        "C": [random.normal(size=n) for n in outcomes],
        "D": [random.dirichlet(np.ones(n)) for n in shape],
        "A_dependencies": A_dependencies,
        "B_dependencies": B_dependencies,
    }


def gain(counts):
    """The exact expected gain in each column of positive counts."""
    total = counts.sum(0)
    each = np.log(total / counts) + special.digamma(counts + 1) - special.digamma(total + 1)
    return (counts / total * each).sum(0)


class Flat:
    """A generative model as plain matrices over joint states."""

    def __init__(self, model):
        def combinations(axes):
            return list(itertools.product(*(range(axis.size) for axis in axes)))

        def of(state, own):
            return tuple(state[f] for f in own)

        states, self.outcomes = combinations(model.states), combinations(model.outcomes)
        self.actions, self.shape = combinations(model.controls), model.shape
        senses = list(enumerate(zip(model.A, model.A_dependencies, strict=True)))
        moves = list(enumerate(zip(model.B, model.B_dependencies, strict=True)))
        self.A = np.array(
            [
                [math.prod(A[o[m], *of(s, own)] for m, (A, own) in senses) for s in states]
                for o in self.outcomes
            ]
        )
        self.B = np.ones((len(self.actions), len(states), len(states)))
        self.novelty_a, self.novelty_b = np.zeros(len(states)), np.zeros(self.B.shape[:2])
        after = np.array(states).T
        for (i, u), (j, s) in itertools.product(enumerate(self.actions), enumerate(states)):
            for f, (B, own) in moves:
                self.B[i, :, j] *= B[after[f], *of(s, own), u[f]]
                if model.b[f] is not None:
                    self.novelty_b[i, j] += gain(model.b[f][:, *of(s, own), u[f]])
        for m, (_, own) in senses:
            if model.a[m] is not None:
                self.novelty_a += [gain(model.a[m][:, *of(s, own)]) for s in states]
        self.C = [C.reshape(len(C), -1) for C in model.C]
        self.D = np.array([math.prod(D[s[f]] for f, D in enumerate(model.D)) for s in states])
        terminal = model.terminal or [[]] * len(self.shape)
        self.ends = np.array([any(x in terminal[f] for f, x in enumerate(s)) for s in states])

    def utility(self, time):
        columns = [C[:, min(time, C.shape[1] - 1)] for C in self.C]
        return (
            np.array([sum(C[o[m]] for m, C in enumerate(columns)) for o in self.outcomes]) @ self.A
        )

    def condition(self, belief, observation):
        joint = self.A[self.outcomes.index(tuple(observation))] * belief
        return joint / joint.sum()

    def step(self, belief, action, time):
        """The four terms, for a belief that may sum to less than 1, and the moved belief."""
        moved = self.B[action] @ belief
        joint = self.A * moved
        independent = np.outer(joint.sum(1), moved) / max(moved.sum(), 1e-300)
        information = special.rel_entr(joint, independent).sum()
        novelty = self.novelty_a @ moved, self.novelty_b[action] @ belief
        return np.array([self.utility(time) @ moved, information, *novelty]), moved

    def sequence(self, belief, actions, now=0):
        total, ended = np.zeros(4), np.zeros(len(belief))
        for time, action in enumerate(actions, now + 1):
            terms, moved = self.step(belief, action, time)
            total += terms
            total[0] += self.utility(time) @ ended
            belief, ended = moved * ~self.ends, ended + moved * self.ends
        return total

    def held(self, first, last):
        return self.ends * sum(map(self.utility, range(first, last + 1)), 0.0)

    def sophisticated(self, belief, now, end, precision):
        G = []
        for action in range(len(self.actions)):
            terms, moved = self.step(belief, action, now + 1)
            G.append(-terms.sum() - self.held(now + 2, end) @ moved)
            for joint in self.A * moved * ~self.ends if now + 1 < end else ():
                if joint.sum() > 0:
                    later = self.sophisticated(joint / joint.sum(), now + 1, end, precision)
                    G[-1] += joint.sum() * special.softmax(-precision * later) @ later
        return np.array(G)

    def backward(self, belief, now, end):
        value = np.zeros(len(belief))
        for time in range(end, now + 1, -1):
            best = ((self.utility(time) + self.novelty_a + value) @ self.B + self.novelty_b).max(0)
            value = np.where(self.ends, self.held(time, end), best)
        steps = [self.step(belief, action, now + 1) for action in range(len(self.actions))]
        return np.array([-terms.sum() - value @ moved for terms, moved in steps])


def with_counts(arrays, a, b):
    def counts(letter, index):
        return [3 * x if i == index else None for i, x in enumerate(arrays[letter])]

    return arrays | {"a": counts("A", a), "b": counts("B", b)}


def after_a_move(model, **options):
    """An agent, and the flat belief, after a move from which the episode goes on."""
    flat = Flat(model)
    agent = aifgym.make_agent("discrete", spaces_only(model), model=model, **options)
    first = flat.outcomes[(flat.A @ flat.D).argmax()]
    moved = flat.B[1] @ flat.condition(flat.D, first) * ~flat.ends
    second = flat.outcomes[(flat.A @ moved).argmax()]
    agent.reset(first)
    agent.observe(1, second, 0.0, False, False)
    return agent, flat, flat.condition(moved, second)


def test_groups_ends_and_the_clock_equal_the_flat_model():
    arrays = with_counts(random_arrays(0, *TANGLED), a=0, b=2)
    arrays["C"][0] = np.random.default_rng(1).normal(size=(3, 4))
    model = GenerativeModel(**arrays, terminal=[None, [0], [3], [1]])
    agent, flat, belief = after_a_move(model, depth=3, clock=True, precision=2, learning_rate=0)
    beliefs, policies = agent.beliefs, np.array(list(itertools.product(range(4), repeat=3)))
    np.testing.assert_allclose(beliefs["belief"].ravel(), belief, atol=1e-14)
    np.testing.assert_allclose(beliefs["marginal_2"], belief.reshape(flat.shape).sum((0, 1, 3)))
    expected = np.array([flat.sequence(belief, policy[1:], now=1) for policy in policies])
    np.testing.assert_allclose(np.transpose([beliefs[x] for x in TERMS]), expected, atol=1e-12)
    q = special.softmax(np.where(policies[:, 0] == 1, 2 * expected.sum(1), -np.inf))
    np.testing.assert_allclose(
        np.exp([agent.log_prob(u) for u in range(4)]), np.bincount(policies[:, 1], q)
    )


@pytest.mark.parametrize("zeros", [0.0, 0.95])
def test_a_belief_that_couples_groups_is_evaluated_exactly(zeros):
    model = GenerativeModel(**random_arrays(2, *TANGLED, zeros))
    flat, random = Flat(model), np.random.default_rng(0)
    belief, policies = random.dirichlet(np.ones(48)), random.integers(4, size=(7, 3))
    found = model.evaluate(belief, np.array(flat.actions)[policies])
    np.testing.assert_allclose(
        np.transpose(found), [flat.sequence(belief, x) for x in policies], atol=1e-12
    )
    np.testing.assert_allclose(model.predict(belief, flat.actions[3]).ravel(), flat.B[3] @ belief)
    seen = flat.outcomes[(flat.A @ flat.D).argmax()]
    np.testing.assert_allclose(model.infer(seen, model.D).ravel(), flat.condition(flat.D, seen))


@pytest.mark.parametrize("at_once", [0, 10**6])
def test_the_sophisticated_planner_equals_plain_recursion(at_once, monkeypatch):
    monkeypatch.setattr(sophisticated, "_AT_ONCE", at_once)
    arrays = random_arrays(at_once, *PAIR, zeros=0.9)
    arrays["A"][0] = np.eye(5)
    model = GenerativeModel(**arrays, terminal=[[2], None])
    options = {"depth": 4, "clock": True} if at_once else {"depth": 3}
    agent, flat, belief = after_a_move(model, planner="sophisticated", precision=1.5, **options)
    G = flat.sophisticated(belief, 1, 4, 1.5)
    np.testing.assert_allclose(agent.beliefs["G"], G, atol=1e-12)
    assert agent.log_prob(0) == pytest.approx(special.log_softmax(-1.5 * G)[0])


def test_a_sophisticated_agent_values_the_cue_for_what_it_will_do_with_it():
    settings = {"planner": "sophisticated", "state_gain_weight": 0}
    episodes = aifgym.rollout("TMaze-v0", "discrete", episodes=20, clock=True, **settings)
    assert (episodes.steps.actions[::2] == 3).all()
    # The hint is right 95% of the time, and the arm then wins 80%.
    assert episodes.steps.beliefs["G"][0, 3] == pytest.approx(-2 * 0.9 * 0.6)
    pruned = aifgym.make_agent("discrete", gym.make("aifgym/TMaze-v0"), prune=0.3, **settings)
    pruned.reset([0, 0, 0])
    assert pruned.beliefs["G"][3] == pytest.approx(-2 * 0.9 * 0.6)


@pytest.mark.parametrize("learns", [False, True])
def test_the_backward_planner_equals_value_iteration(learns):
    arrays = random_arrays(4, *PAIR)
    arrays["C"][1] = np.random.default_rng(1).normal(size=(2, 7))
    model = GenerativeModel(**with_counts(arrays, 1, 0) if learns else arrays, terminal=[[2], None])
    options = {"depth": 5} if learns else {"depth": 6, "clock": True}
    agent, flat, belief = after_a_move(model, planner="backward", learning_rate=0, **options)
    np.testing.assert_allclose(agent.beliefs["G"], flat.backward(belief, 1, 6), atol=1e-12)


def transitions_of(env):
    B = np.zeros((env.observation_space.n, env.observation_space.n, env.action_space.n))
    for state, by_action in env.unwrapped.P.items():
        for action, results in by_action.items():
            for probability, reached, *_ in results:
                B[reached, state, action] += probability
    return B


def test_the_backward_planner_is_within_3_percent_on_the_slippery_lake():
    env = gym.make("FrozenLake8x8-v1")
    B, squares = transitions_of(env), np.eye(64)
    model = GenerativeModel(A=[squares], B=[B], C=[squares[63]], terminal=[])
    agent, policy = aifgym.make_agent("discrete", env, model=model, planner="backward"), []
    for square in range(64):
        agent.reset(square)
        policy.append(np.exp([agent.log_prob(action) for action in range(4)]))
    reached, best = squares[0], squares[63]
    for _ in range(200):
        reached = np.einsum("nsa,sa,s->n", B, policy, reached)
        best = np.einsum("nsa,n->sa", B, best).max(1)
    assert reached[63] > 0.97 * best[0] > 0.88


def test_learning_b_it_finds_that_holes_end_the_episode():
    env, squares = gym.make("FrozenLake-v1", is_slippery=False), np.eye(16)
    counts = np.full((16, 16, 4), 0.01)
    model = GenerativeModel(A=[squares], b=[counts], C=[squares[15]], D=[squares[0]])
    played = aifgym.rollout(env, "discrete", episodes=60, model=model, planner="backward", depth=12)
    assert played.returns[-20:].mean() >= 0.9


@pytest.mark.parametrize(
    ("ends", "learned"),
    [
        ([(2, "terminated"), (1, "terminated")], True),
        ([(2, "truncated"), (1, "truncated")], False),
        ([(2, "terminated"), (2, "terminated")], False),  # the clock explains these
    ],
)
def test_only_a_termination_that_the_clock_cannot_explain_marks_a_state(ends, learned):
    B = np.stack([np.eye(3)] * 3, axis=1)  # each action leads to the state of its number
    model = GenerativeModel(A=[np.eye(3)], B=[B], C=[[0, 1, 5]])
    agent = aifgym.make_agent("discrete", spaces_only(model), model=model)
    for length, how in ends:
        agent.reset([0])
        for _ in range(length - 1):
            agent.observe(0, [0], 0.0, False, False)
        agent.observe(1, [1], 0.0, how == "terminated", how == "truncated")
    agent.reset([0])
    through_1_to_2 = 5
    assert agent.beliefs["utility"][through_1_to_2] == pytest.approx(1 + 1 if learned else 1 + 5)


def sensed(factors, size):
    sensor = 0.7 * np.eye(size) + 0.3 / size
    steps = np.stack([np.roll(np.eye(size), k, 0) for k in (0, 1)], -1)
    return {
        "A": [sensor] * factors,
        "B": [steps] + [sensor] * (factors - 1),
        "A_dependencies": [[f] for f in range(factors)],
    }


def test_independent_factors_cost_nothing_like_their_product():
    model = GenerativeModel(**sensed(12, 8))
    np.testing.assert_allclose(model.marginals(list(range(8)) + [0] * 4)[5], model.A[5][5])
    terms = model.evaluate(model.D, [[0], [1]])
    each = np.log(8) - special.entr(model.A[0][0]).sum()
    np.testing.assert_allclose(terms.state_gain, 12 * each)


def test_a_group_that_is_too_large_names_the_mean_field(within_caps):
    arrays = sensed(12, 8)
    arrays["B"][1:] = [np.random.default_rng(0).dirichlet(np.ones(8), (8, 8)).T] * 11
    model = GenerativeModel(**arrays, B_dependencies=[[0]] + [[f, f - 1] for f in range(1, 12)])
    error = within_caps(aifgym.make_agent, "discrete", spaces_only(model), model=model)
    assert isinstance(error, AifgymError) and "inference='mean-field'" in str(error)


def test_the_mean_field_gives_pymdps_numbers():
    """These are pymdp 1.0.5's, with policy_len=2 and use_param_info_gain=True."""
    arrays = random_arrays(5, *PAIR)
    model = GenerativeModel(
        **arrays, a=[3 * A for A in arrays["A"]], b=[3 * B for B in arrays["B"]]
    )
    options = {"model": model, "inference": "mean-field", "learning_rate": 0}
    agent = aifgym.make_agent("discrete", model.as_env(2), **options)
    agent.reset([3, 1])
    agent.observe(1, [0, 1], 0.0, False, False)
    expected = {
        "marginal_0": [0.338398, 0.263505, 0.265472, 0.111806, 0.020819],
        "marginal_1": [0.6033, 0.3967],
        "G": [-4.609376, -4.486524, -4.298087, -4.108375],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(agent.beliefs[name], values, atol=5e-6)


def test_alike_factors_keep_their_own_numbers():
    own = [[0], [1], [2]]
    model = GenerativeModel(
        **random_arrays(7, (3, 3, 3), (2, 1, 1), (2, 2, 2), own, own), terminal=[]
    )
    agent, flat, belief = after_a_move(model, depth=1)
    np.testing.assert_allclose(agent.beliefs["belief"].ravel(), belief)
    np.testing.assert_allclose(
        agent.beliefs["G"], [-flat.sequence(belief, [u]).sum() for u in (0, 1)]
    )


def test_the_mean_field_learns_as_exact_inference_does_where_factors_are_independent():
    arrays = random_arrays(6, (3, 2), (2, 1), (3, 2), [[0], [1]], [[0], [1]])
    model = GenerativeModel(**arrays, a=[arrays["A"][0], None], d=arrays["D"], terminal=[])
    found = [after_a_move(model, depth=1, inference=x)[0].beliefs for x in ("exact", "mean-field")]
    for name in ("belief", "F", "a_0", "d_0", "d_1", "utility", "state_gain"):
        np.testing.assert_allclose(found[1][name], found[0][name], err_msg=name)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"planner": "sofisticated"}, "Did you mean 'sophisticated'"),
        ({"planner": "backward", "policies": [[1]]}, "cannot use a list of policies"),
        ({"planner": "sophisticated", "depth": 30}, "past the limit"),
        ({"update_precision": True}, "Turn the clock on"),
        ({"clock": True, "depth": 1}, "episodes have 2"),
        ({"prune": 0.1}, "Only the planner 'sophisticated'"),
        (
            {
                "model": GenerativeModel(
                    tmaze_model().A, tmaze_model().B, [None, np.ones((3, 2)), None]
                )
            },
            r"C\[1\] has 2 columns, but needs 3",
        ),
    ],
)
def test_options_that_do_not_go_together_are_refused(options, message):
    with pytest.raises(AifgymError, match=message):
        aifgym.make_agent("discrete", gym.make("aifgym/TMaze-v0"), **options)


def coupled(controls, **others):
    arrays = random_arrays(0, (3, 2), controls, (2, 3), [[1, 0], [1]], [[1, 0], [1]], zeros=0.3)
    return GenerativeModel(**arrays, **others)


def test_a_models_world_has_outcomes_and_rewards_that_follow_the_model():
    model = coupled((2, 1))
    steps = aifgym.rollout(model.as_env(steps=1), "random", episodes=20_000).steps
    flat = Flat(model)
    seen = np.ravel_multi_index(steps.observations[1::2].T, (2, 3))
    for action in range(2):
        shares = (
            np.bincount(seen[steps.actions == action], minlength=6)
            / (steps.actions == action).sum()
        )
        np.testing.assert_allclose(shares, flat.A @ flat.B[action] @ flat.D, atol=0.02)
    np.testing.assert_allclose(steps.rewards, model.C[0][seen // 3] + model.C[1][seen % 3])
    looped = aifgym.record(model.as_env(steps=1))
    agent = aifgym.make_agent("random", looped, seed=0)
    for episode in range(20):
        play_episode(looped, agent, None if episode else 0)
    np.testing.assert_array_equal(looped.episodes().steps.observations, steps.observations[:40])


@pytest.mark.parametrize("controls", [(2, 1), (2, 3)])
def test_a_models_world_passes_gymnasiums_checker(controls):
    check_env(coupled(controls).as_env(steps=5, render_mode="rgb_array"), skip_render_check=True)


def test_a_terminal_state_ends_an_episode_and_the_last_step_truncates_it():
    forward = np.stack([np.eye(3), np.eye(3)[:, [1, 2, 2]]], axis=-1)
    options = {
        "terminal": {"row": ["top"]},
        "states": {"row": ["low", "mid", "top"], "other": None},
    }
    env = GenerativeModel(
        [np.eye(3)], [forward] * 2, D=[[1, 0, 0]] * 2, A_dependencies=[["row"]], **options
    ).as_env(steps=3)
    env.reset(seed=0)
    assert [env.step([0, 1])[2:4] for _ in range(3)] == [(False, False)] * 2 + [(False, True)]
    env.reset()
    with pytest.raises(AifgymError, match="Invalid action"):
        env.step([2, 0])
    assert [env.step([1, 0])[2:] for _ in range(2)][1] == (True, False, {"row": 2, "other": 0})
