"""Files in --config-dir, as people and their editors write them."""

import codecs

import pytest

from envscale.conf.config import load_config
from envscale.conf.plan import make_plan
from envscale.errors import UsageError
from envscale.launcher.topology import parse_synthetic

SITE = "# Café\npartition: 010\ntime: 1:30:00\nqos: off\nsetup:\n  - export A=${HOME}/a\n"


@pytest.fixture
def load(tmp_path):
    def load(files, *overrides):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_config(overrides, [tmp_path])

    return load


@pytest.mark.parametrize(
    "saved",
    [
        SITE,
        codecs.BOM_UTF8 + SITE.replace("\n", "\r\n").encode(),
        "---\n" + SITE.replace("\n", " \t\n").replace("1:30:00", '"1:30:00"') + "...\n",
        SITE.replace("\n", "\r\r\n") + "\x1a",
    ],
    ids=["plain", "notepad", "padded", "copied"],
)
def test_a_value_is_the_text_that_was_written(load, saved):
    slurm = load({"site/mine.yml": saved}, "site=mine").slurm
    assert (slurm.partition, slurm.time, slurm.qos) == ("010", "1:30:00", "off")
    assert slurm.setup == ("export A=${HOME}/a",)


@pytest.mark.parametrize("text", ["|-\n    a \u201cb\u201d", '"a\n    \u201cb\u201d"'])
def test_curly_quotes_are_meant_in_a_block_and_in_quotes(load, text):
    config = load({"site/a.yaml": f"# it\u2019s ours\nsetup:\n  - {text}"}, "site=a")
    assert config.slurm.setup == ("a \u201cb\u201d",)


def test_a_method_file_may_have_every_line_commented_out(load):
    config = load({"method/forloop.yaml": "# envs_per_worker: 2"}, "method=forloop")
    assert config.records["method", "forloop"] == {"name": "forloop"}


def test_files_extend_packaged_ones(load):
    files = {
        "env/calm.yaml": "defaults: [ant]\nkwargs: {reset_noise_scale: 1e-2, xml_file: '7'}",
        "method/pinned.yaml": "defaults: [envpool_async]\noptions: {pin: true}",
        "sweep/mine.yaml": "defaults: [default]\nenv: calm\nmethod: pinned",
    }
    config = load(files, "sweep=mine")
    cell = make_plan(config, parse_synthetic("Core:1 PU:1")).cells[0]
    env, method = cell.env, cell.method
    assert (env.label, env.id) == ("calm", "Ant-v5")
    assert env.kwargs == {"reset_noise_scale": 0.01, "xml_file": "7"}
    assert (method.name, method.options) == ("envpool_async", {"pin": True})
    assert (cell.repeats, cell.duration) == (5, 0.41)


def test_a_file_of_a_packaged_name_wins_and_says_so(load):
    config = load({"env/ant.yaml": "id: Ant-v4"}, "env=ant")
    assert config.records["env", "ant"]["id"] == "Ant-v4"
    assert "env=ant is your" in config.library.notices[0]


def test_a_site_can_read_the_environment(load, monkeypatch):
    monkeypatch.setenv("PROJECT", "p42")
    assert load({"site/a.yaml": "account: ${oc.env:PROJECT}"}, "site=a").slurm.account == "p42"


def test_a_variable_can_hold_a_count_or_steer_a_rule(load, monkeypatch):
    monkeypatch.setenv("WORKERS", "1,2")
    rule = "{when: {method: '${oc.env:SLOW,forloop}'}, skip: '${oc.env:SKIP,true}'}"
    config = load({"sweep/a.yaml": f"workers: ${{oc.env:WORKERS}}\nrules: [{rule}]"}, "sweep=a")
    cells = make_plan(config, parse_synthetic("Core:2 PU:1")).cells
    assert [(c.method.name, c.workers) for c in cells] == [("native_sync", 1), ("native_sync", 2)]


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("wokers: 2", "did you mean 'workers'?"),
        ("workers: 1\nworkers: 2", "line 2: the key 'workers' is given twice"),
        ("workers:2", "a space after each colon"),
        ("env:\n\t- ant", "line 2: YAML allows no tab"),
        ("env: \u201cant\u201d", "U+201C"),
        ("env:\u00a0ant\nworkers: 1", "line 1: U+00A0"),
        ("```yaml\nenv: ant\n```", "line 1: while scanning for the next token, found"),
        ("env: [ant,\u00a0pong]", "line 1: U+00A0"),
        ("params.tag: a#\u201cb\u201d", "line 1: U+201C"),
        ("env: caf\xe9".encode("cp1252"), "line 1 is not UTF-8 text; save it as UTF-8"),
        ("env: ant".encode("utf-16"), "line 1 is not UTF-8 text; save it as UTF-8"),
        ("env.kwargs.version: [1.1, 1.10]", "2 of its values are read as 1.1"),
        ("duration: 0,5", "write 0.5"),
        ("num_envs: 1,024", "write 1024"),
        ("repeats: many", "repeats must be a whole number"),
        ("env: []", "env has no values"),
        ("env:\nworkers: 1", "env has no values"),
        ("# nothing", "the sweep is empty"),
        ("rules: [{slurm: {time: 5}}]", "holds for the whole study"),
        ("sweep: bench", "start from another with `defaults:`"),
        ("rules: [{when: {metod: lanes}, skip: true}]", "did you mean 'when.method'?"),
        ("rules: [{when: {method: lane}, skip: true}]", "did you mean 'lanes'?"),
        ("rules: [{when: {family: mujocco}, skip: true}]", "did you mean 'mujoco'?"),
        ("rules: [{when: {cpus: '>8'}, skip: true}]", "when.cpus must be a whole number"),
        ("rules: [{method: lanes}]", "a rule cannot set method"),
        ("defaults: [bad]", "includes its own file"),
        ("defaults: [absent]", "absent"),
        ("workers: !!python/object/apply:os.getpid []", "workers has no values"),
        ("env: " + "[" * 5000, "limit of 20 levels"),
        (LAUGHS, "limits of 50,000 values"),
        ("#" * 1_000_001, "limit of 1,000,000 bytes"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_mistake_is_refused_with_its_file_and_cause(load, content, message):
    with pytest.raises(UsageError, match=r"bad\.yaml") as refusal:
        load({"sweep/bad.yaml": content}, "sweep=bad")
    assert message in str(refusal.value) and "\n" not in str(refusal.value)
