import dataclasses
import json
import shutil
from pathlib import Path

import pytest

from envscale.cli import main
from envscale.conf.config import load_config, load_profile
from envscale.errors import UsageError
from envscale.launcher.hardware import (
    HardwareProfile,
    check_fit,
    save,
    self_contained,
    topology_of,
)
from envscale.launcher.topology import detect, parse_synthetic, read_xml

DATA = Path(__file__).parent / "data"
ODD = DATA / "odd.v1.xml"


def load(path):
    return load_profile(str(path))


def real(description, cpu_model):
    return dataclasses.replace(parse_synthetic(description), cpu_model=cpu_model)


@pytest.mark.parametrize(
    ("name", "shape", "counts"),
    [
        ("laptop", (1, 1, 1, 6, 12), 8),
        ("workstation", (1, 1, 2, 16, 32), 10),
        ("tpu_vm", (2, 2, 2, 48, 96), 11),
        ("dgx_a100", (2, 8, 32, 128, 256), 13),
    ],
)
def test_the_published_machines_load_without_hwloc(monkeypatch, name, shape, counts):
    monkeypatch.setenv("PATH", "")
    profile = load(name)
    machine = topology_of(profile)
    assert machine.shape == shape
    assert machine.cores[1].cpus == (1, machine.shape.cores + 1)
    assert (len(profile.workers), profile.workers[-1]) == (counts, machine.shape.cpus)


def test_a_profile_fits_its_machine_and_a_part_of_it():
    profile = load("dgx_a100")
    dgx = real("Package:2 NUMANode:4 L3:4 Core:4 PU:2", "AMD EPYC 7742 64-Core Processor")
    check_fit(profile, dgx)
    check_fit(profile, dgx.restricted(range(8)))
    check_fit(load("detect"), dgx)


@pytest.mark.parametrize(
    ("description", "cpu_model", "complaint"),
    [
        ("Package:2 NUMANode:1 L3:16 Core:4 PU:2", "AMD EPYC 7742", "8 NUMA nodes.*2 NUMA nodes"),
        ("Package:2 NUMANode:4 L3:4 Core:4 PU:1", "AMD EPYC 7742", "256 CPUs.*128 CPUs"),
        ("Package:2 NUMANode:4 L3:4 Core:4 PU:2", "AMD EPYC 7702", "7742.*7702"),
    ],
)
def test_another_machine_is_refused(description, cpu_model, complaint):
    with pytest.raises(UsageError, match=f"hardware=dgx_a100.*{complaint}.*=detect"):
        check_fit(load("dgx_a100"), real(description, cpu_model))


def test_a_saved_profile_fits_cpu_limits(tmp_path, capsys):
    path = tmp_path / "hardware/mine.yaml"
    assert main(["topo", "--json", "--save", str(path)]) == 0
    out, error = capsys.readouterr()
    assert f"hardware={path}" in error
    check_fit(load(path), detect())
    assert main(["topo", "--json", "--input", str(path)]) == 0
    assert json.loads(capsys.readouterr().out) == json.loads(out) == detect().as_json()


def test_a_profile_saved_by_the_first_release_opens():
    assert topology_of(load(DATA / "saved.yaml")).as_json() == read_xml(ODD).as_json()


@pytest.mark.parametrize(("version", "status"), [(1, 0), (2, 2)])
def test_only_a_newer_profile_is_refused(tmp_path, capsys, version, status):
    path = tmp_path / "hardware/mine.yaml"
    path.parent.mkdir()
    path.write_text((DATA / "saved.yaml").read_text().replace("version: 1", f"version: {version}"))
    plan = ["plan", "--config-dir", str(tmp_path), "hardware=mine"]
    for command in (plan, ["topo", "--input", str(path)]):
        assert main(command) == status
        assert ("upgrade envscale" in capsys.readouterr().err) == bool(status)


def test_a_profiles_xml_file_is_the_one_beside_it(tmp_path, monkeypatch, capsys):
    (tmp_path / "hardware").mkdir()
    (tmp_path / "hardware/x.yaml").write_text("topology: node.xml")
    (tmp_path / "hardware/y.yaml").write_text("defaults: [x]")
    shutil.copy(ODD, tmp_path / "hardware/node.xml")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ENVSCALE_CONFIG_DIR", ".")
    for name in ("hardware/x.yaml", "hardware/y.yaml", "x"):
        assert main(["topo", "--json", "--input", name]) == 0
        assert json.loads(capsys.readouterr().out) == read_xml(ODD).as_json()


def test_a_cpu_name_stays_text(tmp_path):
    machine = real("Core:2 PU:1", 'A ${oc.env:HOME} <b> & "c": #1')
    save(machine, tmp_path / "odd.yaml")
    assert topology_of(load(tmp_path / "odd.yaml")).cpu_model == machine.cpu_model


def test_a_profile_outlives_its_xml_file(tmp_path):
    path = Path(shutil.copy(ODD, tmp_path / "rack:1 node.xml"))
    profiles = [
        load_config([f"hardware={path}"]).hardware,
        self_contained(HardwareProfile("rack", str(path))),
    ]
    path.unlink()
    for profile in profiles:
        assert topology_of(profile).as_json() == read_xml(ODD).as_json()
        with pytest.raises(UsageError, match="but this machine has"):
            check_fit(profile, detect())


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--input", "dgx"], "did you mean 'dgx_a100'"),
        (["--input", "absent.xml"], "absent.xml: No such file"),
        (["--input", "."], "Is a directory"),
        (["--input", "kept.yaml"], "kept.yaml, line 1: while parsing"),
        (["--input", "other.yaml"], "other.yaml is not a hardware profile"),
        (["--save", "kept.yaml"], "kept.yaml exists"),
        (["--save", "machine.txt"], "NAME.yaml"),
    ],
)
def test_topo_refuses(tmp_path, monkeypatch, capsys, arguments, complaint):
    monkeypatch.chdir(tmp_path)
    Path("kept.yaml").write_text("[precious")
    Path("other.yaml").write_text("cpu_model: EPYC")
    assert main(["topo", *arguments]) == 2
    assert complaint in capsys.readouterr().err
    assert Path("kept.yaml").read_text() == "[precious"
