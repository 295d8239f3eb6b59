"""The same files and overrides, given to a plain Hydra app and to `envscale plan --cfg job`."""

import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import hydra
import pytest
import yaml
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

BASE = """
seed: 0
repeats: 2
duration: 1.0
workers: 1
num_envs: 4
out: outputs/x
placement: {smt: last, reserve: 0}
"""
FILES = {
    "config.yaml": f"defaults: [_self_, env: mine, site: plain]\n{BASE}",
    "sweep/base.yaml": f"env: mine\nsite: plain\nmethod: forloop\n{BASE}",
    "env/mine.yaml": """
id: trap_env:make
name: mine
kwargs:
  n: 32
  same: ${.n}
  sizes: [1, 2, 3]
  inner: {a: 1, b: 2}
""",
    "env/heir.yaml": "defaults: [mine]\nname: heir\nkwargs: {n: 8, inner: {b: '${..n}'}}",
    "env/first.yaml": "defaults: [_self_, mine]\nname: first\nkwargs: {n: 8, own: 1}",
    "env/scalars.yaml": "id: trap_env:make\nname: s\nkwargs: {a: 1e-3, b: no, c: '7', d: ~}",
    "env/linked.yaml": """
id: trap_env:${oc.env:BUILDER,make}
name: linked
kwargs: {seed: '${seed}', text: 'w${workers}', kept: '\\${seed}', who: '${slurm.account}'}
""",
    "env/needy.yaml": "id: trap_env:make\nname: needy\nkwargs:\n  n: ???",
    "env/octal.yaml": "id: trap_env:make\nname: octal\nkwargs: {n: 010}",
    "env/global.yaml": "# @package _global_\nenv: {id: 'trap_env:make', name: g}",
    "site/plain.yaml": "# @package slurm\naccount: lab\nqos: null\nextra: {comment: hi}",
    "site/other.yaml": "# @package slurm\naccount: ${oc.env:PROJECT}\nqos: fast",
    "experiment/one.yaml": """# @package _global_
defaults:
  - override /env: heir
  - override /site: other
out: runs/${env.name}-${seed}
seed: 5
env:
  kwargs: {n: 9}
slurm:
  qos: slow
""",
    "experiment/two.yaml": "# @package _global_\ndefaults: [one, _self_]\nrepeats: 7",
    "experiment/sweeper.yaml": "# @package _global_\nhydra: {sweeper: {params: {seed: '1,2'}}}",
}
KEYS = ["env.id", "env.name", "env.kwargs", "slurm.account", "slurm.qos", "slurm.extra.comment"]
KEYS += ["seed", "repeats", "duration", "workers", "num_envs", "out", "placement.smt"]

SAME = [
    "",
    "env.kwargs.n=16",
    "env.kwargs.n=1,2 seed=range(2)",
    "'out=outputs/${now:%Y}'",
    "'out=${oc.env:PROJECT}/${env.name}/${seed}' seed=3",
    "'out=${hydra:runtime.cwd}/${hydra:runtime.choices.env}-${python_version:major}'",
    "'+env.kwargs.path=${oc.env:PROJECT}/a.xml,/b.xml'",
    "'+env.kwargs.x=${oc.env:ABSENT,fallback}' '+env.kwargs.y=${oc.select:absent,4}'",
    """"+env.kwargs.x='\\${oc.decode:\\${oc.env:NUMBER}}'" '+env.kwargs.y=${oc.env:NUMBER}'""",
    r"""'+env.kwargs.x="\${seed}"' '+env.kwargs.y=a\,b'""",
    "'seed=${repeats}' repeats=4,5",
    "'num_envs=${workers}' workers=1,2",
    "'num_envs=${env.kwargs.n}' env.kwargs.n=6,7",
    "'+env.kwargs.whole=${.inner}' '+env.kwargs.item=${.sizes[1]}'",
    "~env.kwargs.same",
    "~env.kwargs.inner.a ~slurm.account ~slurm.extra.comment",
    "'env.kwargs.inner={b:5}' ++env.kwargs.inner.c=6",
    "env.kwargs.sizes.1=9",
    "'env.kwargs.sizes=[4,5],[6]'",
    "+env.kwargs.a=1e-3 +env.kwargs.b=010 +env.kwargs.c=TRUE +env.kwargs.d=null +env.kwargs.e=1_0",
    """"+env.kwargs.a='1,2'" '+env.kwargs.b=int(2.0)' 'duration=choice(1.0,2.0)'""",
    "'placement={smt:off}' 'slurm={qos:fast}'",
    "env=heir env.kwargs.n=3",
    "env=first,scalars",
    "'env=glob(hei*)'",
    "env=linked seed=1,2 workers=2 site=other",
    "env=needy env.kwargs.n=1",
    "+experiment=one",
    "+experiment=two seed=6 env=mine site=plain",
]
REFUSED = [  # Hydra takes each of these
    ("+env.kwargs.mode=off", "text to Hydra and a truth value to YAML"),
    ("env=octal", "to Hydra, 010 is a number in base"),
    ("env=global", "only sweeps and experiments can be `@package _global_`"),
    ("~slurm.account=lab", "Hydra checks the value first"),
    ("seed=1,2 'out=runs/${seed}'", "seed differs from cell to cell"),
    ("'seed=sort(2,1)'", "the plan sets the order of cells"),
    ("'out=${hydra:job.override_dirname}x'", "of Hydra's own config there are runtime.cwd"),
    ("hydra.run.dir=here", "out= names the folder"),
    ("+hydra/launcher@x=basic", "`envscale submit` and the slurm. keys"),
    ("+experiment=sweeper", "a list always sweeps"),
]
REFUSED_BY_BOTH = [
    ("env=needy", "env.kwargs.n is ???"),
    ("'out=${oc.env:ABSENT}'", "cannot resolve out: \"Environment variable 'ABSENT' not found"),
    ("'+env.kwargs.x=${HOME}'", "'HOME' not found; write \\${ for the text"),
    ("'+env.kwargs.x=${nope:1}'", "Unsupported interpolation type nope"),
    ("'seed=${repeats}' 'repeats=${seed}'", "cannot resolve"),
    ("~env.kwargs.absent", "no file sets that key"),
    ("~env.kwargs.n", "cannot resolve env.kwargs.same"),
    ("env.kwargs.sizes.3=1", "in a list of 3 items"),
    ("hydra/launcher=submitit_slurm", "`envscale submit` and the slurm. keys"),
    ("hydra.launcher.timeout_min=5", "the slurm. keys go to Slurm"),
]


@pytest.fixture
def desk(desk, monkeypatch):
    for name, text in FILES.items():
        desk.write(f"conf/{name}", text)
    monkeypatch.setenv("ENVSCALE_CONFIG_DIR", "conf")
    monkeypatch.setenv("PROJECT", "p42")
    monkeypatch.setenv("NUMBER", "12")
    monkeypatch.setattr(HydraConfig.instance(), "cfg", None)
    return desk


def in_hydra(line):
    """What each job of a multirun gets."""
    with hydra.initialize_config_dir(str(Path("conf").absolute()), version_base="1.3"):
        loader = hydra.core.global_hydra.GlobalHydra.instance().config_loader()
        overrides = OverridesParser.create(loader).parse_overrides(shlex.split(line))
        for job in BasicSweeper.split_arguments(overrides, None)[0]:
            config = hydra.compose("config", job, return_hydra_config=True)
            HydraConfig.instance().set_config(config)
            task = OmegaConf.masked_copy(config, [key for key in config if key != "hydra"])
            yield picked(OmegaConf.to_container(task, resolve=True, throw_on_missing=True))


def picked(tree):
    values = []
    for key in KEYS:
        value = tree
        for name in key.split("."):
            value = (value or {}).get(name)
        values.append(value)
    return yaml.safe_dump(values)  # as text, so that 1, 1.0 and true differ


def plan(line):
    return ("plan", "--cfg", "job", "hardware=laptop", "sweep=base", *shlex.split(line))


def in_envscale(desk, line):
    status, out, err = desk.envscale(*plan(line))
    assert status == 0, err
    return list(yaml.safe_load_all(out))


@pytest.mark.parametrize(
    "line", [*SAME[:4], *(pytest.param(line, marks=pytest.mark.slow) for line in SAME[4:])]
)
def test_the_values_are_hydras(desk, line):
    assert sorted(map(picked, in_envscale(desk, line))) == sorted(in_hydra(line))


@pytest.mark.slow
@pytest.mark.parametrize(("line", "message"), REFUSED)
def test_a_difference_is_named(desk, line, message):
    assert list(in_hydra(line))
    assert message in desk.envscale(*plan(line)).err


@pytest.mark.slow
@pytest.mark.parametrize(("line", "message"), REFUSED_BY_BOTH)
def test_what_hydra_refuses_is_refused(desk, line, message):
    with pytest.raises((HydraException, OmegaConfBaseException)):
        list(in_hydra(line))
    status, _, err = desk.envscale(*plan(line))
    assert status == 2 and message in err


def test_the_time_is_the_same_in_every_cell(desk):
    cells = in_envscale(desk, "'out=${now:%s%f}' 'env.kwargs.n=${now:%s%f}' seed=1,2")
    assert (
        len({value for cell in cells for value in (cell["out"], cell["env"]["kwargs"]["n"])}) == 1
    )


def test_one_file_anywhere_holds_a_whole_experiment(desk):
    desk.write(
        "x.yaml", "defaults: [override /env: [ant, pong]]\nsweep: single_env\nout: o\nseed: 3"
    )
    status, out, _ = desk.envscale("run", "--cfg", "job", "+experiment=x.yaml", "method=forloop")
    cells = [(c["env"]["name"], c["sweep"], c["out"], c["seed"]) for c in yaml.safe_load_all(out)]
    assert (status, cells) == (0, [("ant", "single_env", "o", 3), ("pong", "single_env", "o", 3)])
    assert not (desk.folder / "o").exists()


def test_a_removed_key_has_its_default(desk):
    [cell] = in_envscale(desk, "~repeats ~num_envs ~site ~env")
    assert (cell["repeats"], cell["num_envs"], cell["slurm"]["account"]) == (3, 64, None)
    assert cell["env"]["id"] == "CartPole-v1"


def test_links_that_double_are_refused_in_seconds(desk, monkeypatch):
    monkeypatch.setattr("envscale.conf.interpolation.MAX_SECONDS", 0.3)
    links = " ".join(f"'+env.kwargs.a{n + 1}=${{.a{n}}}${{.a{n}}}'" for n in range(25))
    assert "nest too deeply" in desk.envscale(*plan(f"+env.kwargs.a0=x {links}")).err


@pytest.mark.timeout(60)
def test_the_time_limit_holds_though_it_ends_within_a_finalizer(desk, monkeypatch):
    class SlowToFree:
        def __del__(self):
            end = time.process_time() + 0.6
            while time.process_time() < end:
                sum(range(1000))

    def convert_late(config):
        SlowToFree()
        return to_object(config)

    to_object = OmegaConf.to_object
    monkeypatch.setattr(OmegaConf, "to_object", convert_late)
    test_links_that_double_are_refused_in_seconds(desk, monkeypatch)


def test_setup_keeps_the_shells_variables_and_takes_plain_words(desk):
    lines = [
        "a=${HOME} ${b:-${oc.env:PROJECT}} ${#c} ${d%/*}",
        r"cd ${out}/${slurm.account} \${out}",
    ]
    desk.write("conf/site/shell.yaml", yaml.safe_dump({"defaults": ["plain"], "setup": lines}))
    [cell] = in_envscale(desk, "site=shell")
    assert cell["slurm"]["setup"] == [
        "a=${HOME} ${b:-p42} ${#c} ${d%/*}",
        "cd outputs/x/lab ${out}",
    ]


@pytest.mark.parametrize("value", ["a; touch hit", "$(touch hit)", "a b", "a\n#SBATCH --hold"])
@pytest.mark.parametrize(
    "override",
    [
        "slurm.setup=cd ${oc.env:VALUE}",
        "slurm.setup=${oc.env:PROJECT}",
        "slurm.account=${oc.env:VALUE}",
        "slurm.extra.comment=${oc.env:VALUE}\n",
    ],
)
def test_no_resolved_value_becomes_shell_code_or_an_sbatch_line(desk, monkeypatch, override, value):
    monkeypatch.setenv("VALUE", value)
    message = desk.refusal("plan", "sweep=base", override)
    assert any(word in message for word in ("shell code", "the command", "name of one", "one line"))


@pytest.mark.parametrize(
    ("override", "ending"),
    [
        ("slurm.gres=gpu:1", "go in slurm.extra.NAME (see `envscale list keys`)"),
        ("colour=red", "unknown key 'colour' (see `envscale list keys`)"),
        ("slurm.acount=a", "did you mean 'slurm.account'? (see `envscale list keys`)"),
        ("site=nowhere", "choose from default, other, plain"),
    ],
)
def test_only_a_near_name_is_suggested(desk, override, ending):
    assert desk.refusal("plan", override).strip().endswith(ending)


def test_list_shows_groups_options_and_keys(desk):
    assert "experiment  one, sweeper, two\n" in desk.envscale("list").out
    sweeps = desk.envscale("list", "sweep").out
    assert "A curve for each method" in sweeps and f"({desk.folder}/conf/sweep/base.yaml)" in sweeps
    assert "env.kwargs.NAME" in desk.envscale("list", "keys").out
    assert "did you mean 'env'" in desk.refusal("list", "envs")


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("sub", ["submit "]),
        ("run env=ant,he", ["ant,heir "]),
        ("plan +exp", ["+experiment="]),
        ("run env.kw", ["env.kwargs."]),
        ("submit placement.smt=o", ["off "]),
        ("plan --c", ["--cfg ", "--config-dir "]),
        ("plan --cfg ", ["job "]),
        ("status ", []),
    ],
)
def test_tab_completes(desk, monkeypatch, line, offered):
    monkeypatch.setenv("COMP_LINE", f"envscale {line}")
    assert desk.envscale("completion", "bash", "--", "envscale", "-x").out.splitlines() == offered


@pytest.mark.slow
def test_tab_works_in_a_real_bash(desk):
    keys = (
        'eval "$(envscale completion bash)"\nenvscale plan --cfg job sweep=base env=hei\t\nexit\n'
    )
    main, side = os.openpty()
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    os.write(main, keys.encode())
    shell = ["bash", "--norc", "--noprofile", "-i"]
    variables = os.environ | {"PATH": path, "HISTFILE": "history"}
    options = {"stdin": side, "stderr": side, "env": variables, "start_new_session": True}
    assert "name: heir" in subprocess.check_output(shell, text=True, **options)
    os.close(main)
    os.close(side)
