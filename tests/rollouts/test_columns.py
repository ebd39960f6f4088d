import numpy as np

from aifgym.rollouts.engine.columns import Columns


def test_columns_are_sorted_by_run_with_gaps_as_nan_and_ragged_ones_left_out():
    columns = Columns()
    for step in range(700):
        rows = {"step": np.array([step]), "grows": np.zeros((1, 1 + (step > 300)))}
        rows |= {"odd once": np.zeros((1, 1 + (step == 10)))}
        if step in (3, 600):
            rows["rare"] = np.array([[step, 1]])
        columns.add(np.array([step % 2]), rows)
    runs, found = columns.by_run()
    assert set(found) == {"step", "rare"}
    assert runs.tolist() == [0] * 350 + [1] * 350
    assert found["step"].tolist() == [*range(0, 700, 2), *range(1, 700, 2)]
    present = ~np.isnan(found["rare"][:, 0])
    assert found["step"][present].tolist() == found["rare"][present, 0].tolist() == [600, 3]
