import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import aifgym
from aifgym import AifgymError
from aifgym.agents import OneRateLearner
from aifgym.agents.engine.compiling import devices
from aifgym.fitting import trial_table
from aifgym.fitting.methods.individual import IndividualChunk
from aifgym.fitting.optimising import bundling


def own_agent(factor):
    class Own(OneRateLearner):
        def learning_rates(self, p, trial, errors):
            return jnp.asarray(np.full(5000, factor))[trial.chosen.sum()] * p.alpha

    return Own


@pytest.fixture(scope="module")
def whole(subjects):
    return aifgym.fit("m1,m2a", subjects).table


@pytest.fixture
def chunks_run(monkeypatch):
    """Counts the chunks that are computed, and dies at the third."""
    run, calls = IndividualChunk.run, []

    def counted(chunk):
        calls.append(chunk)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return run(chunk)

    monkeypatch.setattr(IndividualChunk, "run", counted)
    return calls


def test_chunk_size_and_threads_change_nothing(subjects, whole):
    with ThreadPoolExecutor(2) as threads:
        pd.testing.assert_frame_equal(
            aifgym.fit("m1,m2a", subjects, chunk_size=5, executor=threads).table, whole
        )


def test_a_users_agent_runs_in_other_processes(subjects):
    agent = own_agent(0.5)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as processes:
        found = aifgym.fit(agent, subjects, chunk_size=6, executor=processes)
    pd.testing.assert_frame_equal(found.table, aifgym.fit(agent, subjects).table)


def test_forked_workers_are_refused(subjects):
    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as forked,
        pytest.raises(AifgymError, match="spawn"),
    ):
        aifgym.fit("m1", subjects, executor=forked)


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_a_local_dask_cluster(subjects, whole):
    distributed = pytest.importorskip("distributed")
    with distributed.Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        found = aifgym.fit("m1,m2a", subjects, chunk_size=4, executor=client.get_executor())
    pd.testing.assert_frame_equal(found.table, whole)


def test_a_killed_job_resumes_even_past_a_damaged_chunk(subjects, whole, tmp_path, chunks_run):
    options = {"chunk_size": 3, "checkpoints": tmp_path}
    with pytest.raises(KeyboardInterrupt):
        aifgym.fit("m1,m2a", subjects, **options)
    next(tmp_path.iterdir()).write_bytes(b"PK\x03\x04 cut short")
    pd.testing.assert_frame_equal(aifgym.fit("m1,m2a", subjects, **options).table, whole)
    assert len(chunks_run) == 3 + 3


def test_changed_data_settings_or_code_never_reuse_a_chunk(subjects, tmp_path):
    agent, moved = own_agent(1.0), subjects.with_steps(scored=subjects.step_in_run > 0)
    jobs = [
        (agent, subjects, {}),
        (agent, moved, {}),
        (agent, subjects, {"bounds": {"tau": (0, 9)}}),
        (own_agent(0.9), subjects, {}),
    ]
    for count, (model, data, options) in enumerate(jobs, 1):
        aifgym.fit(model, data, chunk_size=6, checkpoints=tmp_path, **options)
        assert len(list(tmp_path.iterdir())) == 2 * count


def test_the_gpus_way_of_batching_gives_the_same_fits(subjects, monkeypatch):
    """JAX's default device stands in for the GPU, where there is none."""
    table = trial_table(subjects).query("trial <= 61 or subject != '3'")
    expected = aifgym.fit("m1,m2a", table).table
    monkeypatch.setattr(bundling, "gpu", lambda: devices.on_device(jax.devices()[0]))
    monkeypatch.setattr(bundling, "_GPU_BUNDLES", (16,))
    monkeypatch.setattr(bundling, "_GPU_FROM_LANES_A_CORE", 0)
    found = aifgym.fit("m1,m2a", table).table
    np.testing.assert_allclose(found["log_likelihood"], expected["log_likelihood"], atol=1e-6)
