import io
import json
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import aifgym
from aifgym import AifgymError


@pytest.fixture(scope="module")
def saved(subjects, tmp_path_factory):
    path = tmp_path_factory.mktemp("file") / "episodes.npz"
    subjects.select([0, 1]).save(path)
    return path


def rewritten(source, target, header=None, **arrays):
    with np.load(source) as old:
        members = dict(old)
    metadata = json.loads(members["metadata"].item()) | (header or {})
    np.savez(target, **members | {"metadata": json.dumps(metadata).encode()} | arrays)
    return target


def test_everything_comes_back(subjects, saved):
    before, after = subjects.select([0, 1]), aifgym.load_episodes(saved)
    np.testing.assert_equal(vars(after.steps), vars(before.steps))
    assert (after.task, after.subjects, after.parameters) == (
        before.task,
        before.subjects,
        before.parameters,
    )
    assert after.metadata["env"]["kwargs"] == {"blocks": [40, 40]}


def test_a_trial_table_comes_back_with_its_text(tmp_path):
    table = pd.DataFrame(
        {"subject": "é", "context": [1, 2, 1], "choice": ["L", "R", None], "reward": 1, "note": "x"}
    )
    data = aifgym.read_data(table)
    data.save(tmp_path / "t.npz")
    frames = [aifgym.replay("m1", one).to_frame() for one in (data, tmp_path / "t.npz")]
    pd.testing.assert_frame_equal(*frames)


def test_a_file_of_format_1_still_opens():
    episodes = aifgym.load_episodes(Path(__file__).with_name("format_1.npz"))
    replayed = aifgym.replay(episodes.metadata["agent"], episodes, **episodes.parameters)
    assert episodes.lengths.tolist() == [6, 6]
    np.testing.assert_allclose(replayed.log_probs, episodes.steps.log_probs, atol=1e-10)


@pytest.mark.parametrize("model", ["m4", "novelty"])
def test_the_fits_that_version_0_2_0_wrote_for_it_still_replay(model):
    fits, data = (Path(__file__).with_name(name) for name in ("fits_0.2.0.csv", "format_1.npz"))
    written = pd.read_csv(fits).query("model == @model")["log_likelihood"]
    np.testing.assert_allclose(aifgym.replay(model, data, fits=fits).log_likelihood, written)


def test_a_later_format_asks_for_an_upgrade(saved, tmp_path):
    with pytest.raises(AifgymError, match=r"format version 2.*Upgrade"):
        aifgym.load_episodes(rewritten(saved, tmp_path / "x.npz", {"format_version": 2}))


def test_a_truncated_file_is_named(saved, tmp_path):
    (tmp_path / "cut.npz").write_bytes(saved.read_bytes()[:3000])
    with pytest.raises(AifgymError, match=r"cut\.npz is truncated"):
        aifgym.load_episodes(tmp_path / "cut.npz")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"rewards": np.array([print], object)}, "damaged"),
        ({"lengths": np.array([80, 79])}, "do not agree"),
        ({"actions": np.full(160, 4)}, "outside its space"),
        ({"scored": np.ones(3, bool)}, "scored"),
    ],
)
def test_inconsistent_or_pickled_arrays_are_refused(saved, tmp_path, arrays, message):
    with pytest.raises(AifgymError, match=message):
        aifgym.load_episodes(rewritten(saved, tmp_path / "x.npz", **arrays))


def test_an_enormous_claim_is_refused_before_it_is_allocated(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (10**9,)}
    )
    with zipfile.ZipFile(tmp_path / "x.npz", "w") as archive:
        archive.writestr("metadata.npy", header.getvalue())
    tracemalloc.start()
    with pytest.raises(AifgymError, match="claims the shape"):
        aifgym.load_episodes(tmp_path / "x.npz")
    assert tracemalloc.get_traced_memory()[1] < 2**22
    tracemalloc.stop()


JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["type", "shape", "parts", "infos"]), inner)
    ),
)


@settings(max_examples=150)
@given(st.data())
def test_any_damage_gives_episodes_or_our_error(saved, tmp_path, within_caps, data):
    path = tmp_path / "fuzzed.npz"
    if data.draw(st.booleans()):
        key = data.draw(st.sampled_from(["format_version", "task", "subjects", "names", "about"]))
        rewritten(saved, path, {key: data.draw(JSON)})
    else:
        content = bytearray(saved.read_bytes())
        for place, byte in data.draw(
            st.lists(st.tuples(st.integers(-1500, 1500), st.integers(0, 255)))
        ):
            content[place] = byte
        path.write_bytes(content)
    found = within_caps(aifgym.load_episodes, path)
    assert isinstance(found, AifgymError) or len(found.steps.rewards) == 160
