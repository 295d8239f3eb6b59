"""Which cells run together."""

from hypothesis import given, settings
from hypothesis import strategies as st

from envscale.launcher.grouping import comparisons_of, jobs_of, sets_of
from envscale.launcher.topology import parse_synthetic
from envscale.study.spec import CellSpec, EnvSpec, MethodSpec

MACHINE = parse_synthetic("Package:2 [NUMANode] Core:4 PU:2")

CELLS = st.builds(
    CellSpec,
    env=st.sampled_from([EnvSpec("Ant-v5"), EnvSpec("CartPole-v1")]),
    method=st.sampled_from([MethodSpec("forloop"), MethodSpec("native_sync")]),
    workers=st.integers(1, 3),
    num_envs=st.just(4),
    batch_size=st.just(4),
    duration=st.sampled_from([0.2, 2, 200]),
    seed=st.integers(0, 2),
    nodes=st.integers(1, 2),
)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(CELLS, unique_by=lambda cell: cell.id, max_size=40), st.integers(1, 9))
def test_every_cell_is_in_one_group_with_others_of_its_nodes(cells, most):
    for groups in (
        jobs_of(cells, 100.0 * most, MACHINE),
        comparisons_of(cells),
        sets_of(cells, most),
    ):
        assert sorted(cell.id for each in groups for cell in each) == sorted(c.id for c in cells)
        assert all(len({cell.nodes for cell in each}) == 1 for each in groups)
    assert all(len(each) <= most for each in sets_of(cells, most))


def grid(*methods, **settings):
    return [
        CellSpec(EnvSpec("Ant-v5"), MethodSpec(method), workers, 4, 4, seed=seed, **settings)
        for method in methods
        for seed in (0, 1)
        for workers in (1, 2)
    ]


def test_the_methods_at_one_point_are_parted_last():
    groups = comparisons_of(grid("forloop", "native_sync", duration=200))
    assert [len({(cell.workers, cell.seed) for cell in each}) for each in groups] == [1] * 4


def test_a_programs_curve_is_one_comparison_however_long():
    groups = comparisons_of(grid("command", command=("true",), duration=86_400))
    assert [[cell.workers for cell in each] for each in groups] == [[1, 2], [1, 2]]
