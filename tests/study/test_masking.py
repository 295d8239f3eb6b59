import dataclasses
import json
import random
import re
import string
import sys

import h5py
import pytest
from made_up_results import result

from envscale.analysis import load
from envscale.study.folder import read_study
from envscale.study.masking import Secrets, mask_of
from envscale.study.records import to_json
from envscale.study.resultfile import read_result, store_result, write_result
from envscale.study.sample import Cause, RankSample
from envscale.study.spec import CellSpec, EnvSpec, MethodSpec

HIDDEN = "hunter2"
PROGRAM = """\
import pathlib, sys
pathlib.Path("got").write_text(" ".join(sys.argv[1:])[::-1])
print("called with", *sys.argv[1:])
sys.exit(not pathlib.Path("mended").exists())
"""


def masked(data):
    return Secrets(data).masked(data)


@pytest.mark.parametrize(
    "data",
    [
        {"params": {"hf_token": HIDDEN}},
        {"axes": {"params.apiKey": HIDDEN}},
        {"params": {"secrets": {"wandb": HIDDEN}}},
        {"env": {"kwargs": {"PASSWORD": HIDDEN}}},
        {"slurm": {"setup": [f"login {HIDDEN}"]}},
        {"requests": {"envscale-1a-0": {"setup": [f"login {HIDDEN}"]}}},
        {"command": ["train", "--token", "{params.t}"], "params": {"t": HIDDEN}},
        {"command": ["sh", "-c", "HF_TOKEN={params.t} train"], "params": {"t": HIDDEN}},
        ["--api-key", HIDDEN],
        [f"--db-password=two words {HIDDEN}"],
        ["env", f"AWS_SECRET_ACCESS_KEY={HIDDEN}", "train"],
        [f"+params.token={HIDDEN},other"],
        [f"slurm.setup=[login {HIDDEN}]"],
        ["sh", "-c", f"cd x && train --api_key '{HIDDEN}' --lr 3"],
        [f"postgresql://ada:{HIDDEN}@db/runs"],
        [f"--storage=redis://:{HIDDEN}@db"],
        [f"https://db/runs?user=ada&access_token={HIDDEN}&page=2"],
        ["curl", "-H", f"Authorization: Bearer {HIDDEN}"],
        ["sh", "-c", f"wandb login {HIDDEN} && train"],
        ["sh", "-c", f"train --api-key \\\n\t{HIDDEN}"],
        {"params": {"hftoken": HIDDEN, "db_pass": HIDDEN, "WANDBKEY": HIDDEN}},
        f"wandb:\n  api_key: {HIDDEN}\nlr: 3",
        [json.dumps({"token": HIDDEN})],
        [f"params={{lr:3,token:{HIDDEN}}}"],
        f"envscale.make('Ant-v5', api_key='{HIDDEN}')",
    ],
    ids=str,
)
def test_a_secret_is_masked_once(data):
    assert HIDDEN not in to_json(masked(data))
    assert masked(masked(data)) == masked(data)


@pytest.mark.parametrize(
    "data",
    [
        {"params": {"max_tokens": 128, "tokenizer": "gpt2", "key": 7, "use_token": True}},
        {"params": {"key_dim": 64, "token_mixer": "mlp", "monkey": "x", "passes": "two"}},
        ["params.key=range(10)", "params.token=${oc.env:TOKEN}", "--token-file", "/etc/t"],
        ["train", "--use-token", "--lr", "3", "--token", "$TOKEN", "http://host:80/a@b"],
        "KeyError: 'reward'",
        {"params": {"obs_key": "pixels", "metric_key": "eval/return", "eos_token": "</s>"}},
        ["--goal-key", "desired_goal", "--rng-key", "123456789"],
    ],
    ids=str,
)
def test_what_is_no_secret_stays(data):
    assert masked(data) == data


@pytest.mark.parametrize(
    "line",
    [
        "export MYLOGIN=made-up-7Q",
        "module load x; A=1 MYLOGIN='made-up-7Q' && export MYLOGIN",
        "export FROM_FILE=$(cat ~/.login)",
    ],
)
def test_what_setup_exports_is_masked_where_a_program_prints_it(line, monkeypatch, tmp_path):
    monkeypatch.setenv("FROM_FILE", "made-up-7Q")
    setup = [line, "export DATA=/scratch/ada/data BACKEND=offscreen GAME=ALE/Pong-v5"]
    log = "cannot log in as made-up-7Q for /scratch/ada/data, offscreen"
    failed = result(env="pong", status="failed", reason=log, rates=())
    for config, known in (({"slurm": {"setup": setup}}, []), ({}, setup)):
        write_result(tmp_path / "a.h5", dataclasses.replace(failed, log=log, config=config), known)
        assert b"made-up-7Q" not in (tmp_path / "a.h5").read_bytes()
        stored = read_result(tmp_path / "a.h5")
        assert stored.log == stored.reason == log.replace("made-up-7Q", mask_of("made-up-7Q"))
        assert stored.spec == failed.spec


def test_a_number_can_be_a_password():
    assert masked({"password": 1234}) == {"password": mask_of("1234")}


def test_random_secrets_leave_the_rest_of_a_command_alone():
    draw = random.Random(0)
    for _ in range(20):
        secret = "s" + "".join(draw.choices(string.printable, k=draw.randint(8, 40)))
        words = ["train", "--lr", "3", "--api-key", secret, f"echo={secret}"]
        mask = mask_of(secret)
        assert masked(words)[:5] == ["train", "--lr", "3", "--api-key", mask]
        assert secret not in masked(words)[5]


def test_an_id_tells_secrets_apart_and_no_more_than_their_masks():
    def cell(token):
        return CellSpec(EnvSpec("x"), MethodSpec("command"), 1, 1, 1, params={"token": token})

    assert cell("a").id != cell("b").id
    assert cell("a").id == cell(mask_of("a")).id


def leaks(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    shared = [path for path in files if path.stat().st_mode & 0o044 or path.suffix == ".h5"]
    return [str(path.relative_to(folder)) for path in shared if b"made-up" in path.read_bytes()]


def pass_on(desk, source):
    for name in ("page.html", "table.csv", "table.md"):
        desk.envscale("report", source, "-o", f"shared/{name}")
    desk.envscale("report", source, "--table", "cells", "-o", "shared/cells.csv")
    assert desk.envscale("merge", source, "-o", "shared/all.h5").status == 0
    assert (desk.folder / "shared/page.html").exists()
    return leaks(desk.folder / "shared")


@pytest.fixture
def failed(desk, monkeypatch):
    desk.write("train.py", PROGRAM)
    monkeypatch.setenv("SOME_API_KEY", "made-up-1")
    overrides = ("workers=1", "repeats=1", "params.login=${oc.env:SOME_API_KEY}", "out=study")
    command = (sys.executable, "train.py", "{params.login}", "--token", "made-up-2")
    assert desk.envscale("run", *overrides, "--", *command).status == 1
    monkeypatch.delenv("SOME_API_KEY")
    return desk


def test_a_program_gets_its_secrets_again_and_no_shared_file_does(failed, monkeypatch):
    assert leaks(failed.folder) == []
    failed.write("mended")
    (failed.folder / "got").unlink()
    assert failed.envscale("resume", "study").status == 0
    assert (failed.folder / "got").read_text()[::-1] == "made-up-1 --token made-up-2"
    monkeypatch.setenv("SOME_API_KEY", "made-up-1")
    assert failed.envscale("extend", "study", "seed=1").status == 0
    assert pass_on(failed, "study") == []
    assert leaks(failed.folder) == []


def test_extend_does_not_quote_a_secret_that_has_changed(failed, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "made-up-anew")
    refusal = failed.refusal("extend", "study", "seed=1")
    assert "has changed" in refusal and "made-up" not in refusal


def test_a_study_without_its_secrets_is_reported_but_not_run(failed):
    (failed.folder / "study/study.private.json").unlink()
    assert "1 failed" in failed.envscale("status", "study").out
    answer = failed.envscale("resume", "study")
    assert answer.status == 2
    assert "ask its owner" in answer.err


def test_what_was_stored_with_its_secrets_is_masked_when_passed_on(failed):
    study = read_study(failed.folder / "study")
    cell = dataclasses.replace(study.cells[0], params={"password": "made-up-3"})
    path = study.result_path(study.cells[0].id)
    stored = dataclasses.replace(
        read_result(path),
        spec=cell,
        reason="its last output: made-up-2",
        log="called with made-up-3",
        config={"slurm": {"setup": ["login made-up-4"]}},
    )
    with h5py.File(path, "w") as file:
        store_result(file, stored)
    plan = (study.folder / "study.private.json").read_text().replace("made-up-1", "plain")
    (study.folder / "study.json").write_text(re.sub(r',"secrets":\[.*?\]', "", plan))
    assert pass_on(failed, "study") == []
    assert "made-up" not in load(failed.folder / "shared/all.h5").to_csv()


def test_a_study_that_holds_its_secrets_gets_no_more_copies_of_them(failed):
    """As 0.1.0 stored it."""
    private = failed.folder / "study/study.private.json"
    plan = json.loads(private.read_text().replace("login", "password"))
    del plan["secrets"]
    (failed.folder / "study/study.json").write_text(json.dumps(plan))
    private.unlink()
    answer = failed.envscale("resume", "study")
    assert f"called with {mask_of('made-up-1')}" in answer.err
    assert "made-up" not in answer.out + answer.err
    assert leaks(failed.folder) == ["study/study.json"]


def test_a_swept_secret_is_masked_in_the_names_of_cells_and_in_notices(desk):
    sweep = ("workers=1", "params.token=made-up-one,made-up-two", "out=study")
    desk.write("train.sh", r'echo "{\"$1\": NaN}" > $ENVSCALE_METRICS; [ $1 = made-up-one ]')
    answers = [desk.envscale("run", *sweep, "--", "sh", "train.sh", "{params.token}")]
    assert f"the metric {mask_of('made-up-one')} ended as nan" in answers[0].err
    answers += [desk.envscale(*words, "study") for words in (["status", "--json"], ["logs"])]
    for answer in answers:
        assert mask_of("made-up-two") in answer.out + answer.err
    assert "made-up" not in answers[0].err + answers[1].out + answers[2].out


def test_a_secret_that_a_limit_cuts_through_is_masked(desk):
    secret = "made-up-and-long-made-up"
    lines = ["print(key + 'z' * (16384 - 12))", "print(key + 'z' * 188)"]
    lines += ["open(os.environ['ENVSCALE_METRICS'], 'w').write('z' * 87 + key); sys.exit()"]
    for seed, line in enumerate(lines):
        desk.write(f"{seed}.py", f"import os, sys\nkey = sys.argv[2]\n{line}\nsys.exit(1)")
    command = ("sh", "-c", f"{sys.executable} {{seed}}.py --token {secret}")
    desk.envscale("run", "workers=1", "seed=0,1,2", "out=study", "--", *command)
    assert "3 failed" in desk.envscale("status", "study").out
    assert [name for name in leaks(desk.folder / "study") if "metrics" not in name] == []
    assert pass_on(desk, "study") == []


@pytest.mark.parametrize("stored_by", ["this release", "0.1.0"])
def test_a_command_line_that_the_watcher_quotes_is_masked(failed, stored_by):
    study = read_study(failed.folder / "study")
    path = study.result_path(study.cells[0].id)
    command = ("train", "--token", "made-up-and-long")
    cell = dataclasses.replace(study.cells[0], command=command, params={}, axes={})
    cause = Cause("serial", 0.5, "only process 7 (worker made-up-and) was busy", "")
    sample = RankSample(0, 0, 0, 1, 1.0, causes=(cause,))
    stored = dataclasses.replace(
        read_result(path), spec=cell, status="ok", reason="", log="", samples=(sample,)
    )
    if stored_by == "0.1.0":
        with h5py.File(path, "w") as file:
            store_result(file, stored)
    else:
        write_result(path, stored)
        assert leaks(failed.folder) == []
    assert pass_on(failed, "study") == []


def test_a_table_with_a_secret_is_merged_without_it(desk):
    desk.write("own.csv", "workers,fps,api_key\n1,100,made-up-5\n1,120,made-up-6\n")
    assert pass_on(desk, "own.csv") == []
    assert len(load(desk.folder / "shared/all.h5")) == 2
