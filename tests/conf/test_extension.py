"""`envscale extend`."""

import shutil
from pathlib import Path

import pytest
from studies import BRIEF, trapped

from envscale.errors import UsageError
from envscale.study.folder import add_extension, read_study

FORMAT_1 = Path(__file__).parents[1] / "launcher/dispatch/data/study-v1"


@pytest.fixture
def cluster(desk):
    """Jobs are queued and never run."""
    desk.cluster("main*|1:00:00|1|8|1|(null)")
    desk.stub("sbatch", "echo Submitted batch job 7")
    desk.stub("squeue", "")
    return desk


def added(desk, *overrides):
    before = len(read_study(desk.folder / "study").cells)
    answer = desk.envscale("extend", "study", *overrides)
    assert answer.status == 0, answer.err
    return read_study(desk.folder / "study").cells[before:]


def points(cells, *names):
    return [(cell.method.name, *(getattr(cell, name) for name in names)) for cell in cells]


def test_only_what_is_new_is_measured_and_a_report_joins_the_repeats(desk):
    assert desk.envscale("run", *trapped("a"), "num_envs=1", "out=study").status == 0
    before = desk.files()
    answer = desk.envscale("extend", "study", "env.kwargs.tag=a", "seed=0", "repeats=1")
    assert (answer.status, desk.started()) == (2, "a")
    assert "nothing is new" in desk.envscale("extend", "study", "seed=0", "repeats=1").err

    more, other = added(desk, "repeats=2", "num_envs=2")
    assert (more.first_repeat, more.repeats, other.num_envs, other.repeats) == (1, 1, 2, 2)
    assert desk.states() == ["done"] * 3 and desk.started() == "a" + "a" + "aa" * 2
    assert before.items() <= desk.files().items()
    _, more, other = (result.summary() for result in desk.results())
    assert more.sets[0] and more.sets[0] == other.sets[0]
    assert "too few repeats (2) in 2 of 2 cells" in desk.envscale("report", "study").err


def test_new_values_join_every_combination_and_keep_the_sweeps_links_and_rules(cluster):
    sweep = "env: cartpole\nmethod: [forloop, native_sync]\nworkers: 1, 2\nnum_envs: 3 * workers\n"
    cluster.write("mine/sweep/mine.yaml", sweep + "rules: [{when: {method: forloop}, workers: 1}]")
    assert cluster.envscale("submit", "--config-dir=mine", "sweep=mine", "out=study").status == 0
    assert points(added(cluster, "workers=4"), "workers", "num_envs") == [("native_sync", 4, 12)]
    assert points(added(cluster, "repeats=5"), "first_repeat", "repeats")[0] == ("forloop", 3, 2)
    assert points(added(cluster, "method=process", "slurm.time=20"), "workers", "repeats") == [
        ("process", workers, 5) for workers in (1, 2, 4)
    ]
    assert "--time=20\n" in (cluster.folder / "study/runs/4/logs/7_submission.sh").read_text()
    tighter = added(cluster, "precision=2%", "max_time=10m")
    assert {(cell.first_repeat, cell.precision) for cell in tighter} == {(5, 0.02)}
    assert len(tighter) == 7 and sum(cell.allowance for cell in tighter) == pytest.approx(600)


def test_a_program_keeps_the_name_that_it_was_given(cluster, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("envscale.conf.sweep.program_name", lambda command: "old name.py")
        arguments = ("seed=0", "duration=1", "out=study", "--", "sh", "-c", "echo {seed} a.py")
        assert cluster.envscale("submit", *arguments).status == 0
    assert [(c.env.id, c.seed) for c in added(cluster, "seed=0,1")] == [("old name.py", 1)]


def test_a_study_of_format_1_goes_on_with_the_timing_and_the_request_that_it_had(cluster):
    folder = shutil.copytree(FORMAT_1, cluster.folder / "study")
    cells = added(cluster, "workers=2", "repeats=3")
    more = [(1, 1, seed, 1) for seed in (0, 100)]
    # The default shape has changed since, so the whole curve is measured with today's.
    new = [(workers, 64 * workers, seed, 3) for workers in (2, 1) for seed in (0, 100)]
    assert points(cells, "workers", "num_envs", "seed", "repeats", "duration", "hardware") == [
        ("forloop", *point, 1.0, "sandbox") for point in more + new
    ]
    assert "--comment=scaling\n" in (folder / "runs/2/logs/7_submission.sh").read_text()
    assert (folder / "study.json").read_bytes() == (FORMAT_1 / "study.json").read_bytes()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("duration=5", "duration=5 would change what the study's cells mean"),
        ("env.kwargs.render_mode=human", "env.kwargs.render_mode=human would change"),
        ("hardware=laptop", "hardware=laptop would change"),
        ("sweep=bench", "sweep=bench would change"),
        ("~workers", "~workers would change"),
        ("repeats=2", "repeats=2 is fewer than the 3"),
        ("repeats=4,5", "one plain value of repeats"),
        ("repeats=5000", "repeats must be from 1 to 1,000"),
        ("wrokers=4", "did you mean 'workers'?"),
        ("workers=9", "no room"),
        ("seed=1", "env=mine has changed since the study was made"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(cluster, override, message):
    cluster.write("mine/env/mine.yaml", "id: CartPole-v1")
    overrides = "--config-dir=mine", "env=mine", "method=native_sync", *BRIEF, "repeats=3"
    assert cluster.envscale("submit", *overrides, "out=study").status == 0
    cluster.write("mine/env/mine.yaml", "id: CartPole-v1\nkwargs: {sutton_barto_reward: true}")
    before = set(cluster.folder.rglob("*"))
    assert message in cluster.refusal("extend", "study", override)
    assert set(cluster.folder.rglob("*")) == before


def test_of_two_extenders_one_is_refused_and_a_dead_ones_claim_is_passed_over(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "study")
    study = read_study(folder)
    add_extension(study, ["seed=0"], study.cells[:1])
    with pytest.raises(UsageError, match="has just extended"):
        add_extension(study, ["seed=1"], [])
    (folder / "extensions/2.json").touch()
    add_extension(read_study(folder), ["seed=2"], [])
    assert read_study(folder).extensions == (("seed=0",), (), ("seed=2",))
    assert read_study(folder).cells == study.cells


def test_an_extension_of_format_1_is_read(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "study")
    (folder / "extensions").mkdir()
    shutil.copy(Path(__file__).parent / "data/extension-v1.json", folder / "extensions/1.json")
    study = read_study(folder)
    assert study.extensions == (("repeats=5",),)
    assert [(c.seed, c.first_repeat, c.repeats) for c in study.cells[2:]] == [
        (0, 2, 3),
        (100, 2, 3),
    ]
