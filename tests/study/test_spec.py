import dataclasses

from hypothesis import given, settings
from hypothesis import strategies as st

from envscale.study.spec import (
    CellSpec,
    EnvSpec,
    MethodSpec,
    PlannedPlacement,
    share_out,
)

CELL = CellSpec(EnvSpec("Ant-v5", "ant"), MethodSpec("native_async"), 2, 6, 2)


def test_an_id_changes_with_every_setting_but_not_with_the_sweep():
    changes = {
        "env": EnvSpec("Ant-v5", "ant", {"frame_skip": 2}),
        "method": MethodSpec("native_async", options={"simd": "avx2"}),
        "placement": {"smt": "off"},
        "hardware": "other",
    }
    names = [
        field.name for field in dataclasses.fields(CELL) if field.name not in ("axes", "allowance")
    ]
    ids = {dataclasses.replace(CELL, **{name: changes.get(name, 7)}).id for name in names}
    assert len(ids | {CELL.id}) == len(names) + 1
    assert dataclasses.replace(CELL, axes={"workers": 2}, duration=2).id == CELL.id


def test_an_id_is_a_short_plain_file_name():
    cell = dataclasses.replace(CELL, env=EnvSpec("../é/" * 100))
    assert cell.id.isascii() and "/" not in cell.id and len(cell.id) < 120


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(1, 64), min_size=1, max_size=8), st.integers(8, 3000), st.data())
def test_ranks_share_the_envs_and_never_a_seed(workers, num_envs, data):
    batch_size = data.draw(st.integers(len(workers), num_envs))
    cell = dataclasses.replace(CELL, num_envs=num_envs, batch_size=batch_size, nodes=2)
    placements = list(map(PlannedPlacement, workers))
    ranks = share_out(cell, placements)
    assert sum(rank.num_envs for rank in ranks) == num_envs
    assert sum(rank.batch_size for rank in ranks) == batch_size
    assert all(1 <= rank.batch_size <= rank.num_envs for rank in ranks)
    seeds = [
        rank.seed + env
        for repeat, node in [(0, 0), (0, 1), (1, 0)]
        for rank in share_out(cell, placements, repeat, node)
        for env in range(rank.num_envs)
    ]
    assert len(set(seeds)) == 3 * num_envs
