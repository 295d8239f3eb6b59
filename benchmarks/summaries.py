"""The manual's tables of a kept study. Rates are in env steps, and ratios are paired."""

from collections.abc import Iterable, Sequence

from envscale.analysis.cell import value_text
from envscale.analysis.report import Report
from envscale.analysis.stats.points import Point
from envscale.analysis.stats.ratios import EngineRatio, known_by_engine, mean_of, ratios_of
from envscale.analysis.stats.series import points_in
from envscale.study import estimates
from envscale.study.notation import number, plain, times
from envscale.system.groups import grouped
from envscale.system.text import counted

ENV_NAMES = {"cartpole": "CartPole", "pong": "Pong", "ant": "Ant"}
ENGINE_NAMES = {
    "envpool": "EnvPool",
    "forloop": "`SyncVectorEnv`",
    "subprocess": "`AsyncVectorEnv`",
    "ale_vector": "`AtariVectorEnv`",
    "mujoco_batch": "`mujoco.batch`",
}
PACKAGES = {
    "envscale": "envscale",
    "envpool": "EnvPool",
    "gymnasium": "Gymnasium",
    "mujoco": "MuJoCo",
    "ale_py": "ale-py",
    "ray": "Ray",
}


def setup(report: Report, sample: str = "") -> str:
    """The command, machine and versions, with what was sampled: by default, the repeats."""
    cells = [point for point in points_in(report.series) if point.ok]
    counts = sorted({len(cell.samples) for cell in cells})
    repeats = " to ".join(dict.fromkeys(map(str, (counts[0], counts[-1]))))
    sample = sample or f"{repeats} {'repeat' if counts == [1] else 'repeats'}"
    found = {name: {c.versions[name] for c in cells if name in c.versions} for name in PACKAGES}
    versions = (
        f"{PACKAGES[name]} {' and '.join(sorted(own))}" for name, own in found.items() if own
    )
    # A sweep's file holds its program's command, which a result repeats after `--`.
    invocations = {cell.invocation.partition(" -- ")[0] for cell in cells}
    commands = " and ".join(f"`{each}`" for each in sorted(invocations))
    return (
        f"{commands}: {sample} on {machine(report)}, "
        f"{max(cell.date for cell in cells)[:10]}; {', '.join(versions)}.\n"
    )


def headline(report: Report) -> str:
    """The README's: both C engines against EnvPool."""
    pauses, ratios = _by_pause(report)
    titles = ["Steps/s", "EnvPool", "envscale", "Ratio", *map(_pause_title, pauses[1:])]
    rows = []
    for engine, suffix in (("native", ""), ("lanes", ', `engine="lanes"`')):
        for env, name in ENV_NAMES.items():
            if (own := ratios.get((env, engine))) and own[0] and own[0].estimate:
                rates = map(_steps, reversed(own[0].sides))
                rows.append([name + suffix, *rates, *map(_ratio, own)])
    return f"{table(titles, rows)}\nThrough Python on {machine(report)}, with 95% intervals.\n"


def rates(report: Report) -> str:
    """Each method's steps/s and its ratio to the baseline. For a pause, only the ratio."""
    pauses, ratios = _by_pause(report)
    baseline = _name(report.baseline)
    titles = ["Env", "Method", "Steps/s", f"Against {baseline}", *map(_pause_title, pauses[1:])]
    rows = []
    for env, keys in grouped(ratios, lambda key: key[0]).items():
        firsts = [(key, first) for key in keys if (first := ratios[key][0]) and first.estimate]
        if firsts:
            own = _steps(firsts[0][1].sides[1])
            rows.append([ENV_NAMES.get(env, env), baseline, own, *[""] * len(pauses)])
        rows += [["", _name(k[1]), _steps(r.point), *map(_ratio, ratios[k])] for k, r in firsts]
    return f"{table(titles, rows, labels=2)}\n{setup(report)}"


def ratios(report: Report) -> str:
    """A row for each env, with the baseline's steps/s and each engine's ratio to it."""
    engines = _known(report)
    rows = []
    for env, own in grouped(_all_ratios(report), lambda each: each.series.env).items():
        if known := {each.engine: each for each in own if each.estimate}:
            baseline = _steps(next(iter(known.values())).sides[1])
            rows.append([env, baseline, *(_ratio(known.get(each)) for each in engines)])
    rows.append(["Geometric mean", "", *(times.whole(mean_of(own)[0]) for own in engines.values())])
    titles = ["Env", f"{_name(report.baseline)}, steps/s", *map(_name, engines)]
    return f"{table(titles, rows)}\n{setup(report)}"


def extremes(report: Report) -> str:
    """Each engine's geometric mean over many envs, with its lowest and highest."""
    rows = []
    for engine, known in _known(report).items():
        ends = (f"{_ratio(each)}, {each.series.env}" for each in (known[0], known[-1]))
        rows.append([_name(engine), str(len(known)), times.whole(mean_of(known)[0]), *ends])
    titles = [f"Steps/s against {_name(report.baseline)}", "Envs", "Geometric mean"]
    return f"{table([*titles, 'Lowest', 'Highest'], rows)}\n{setup(report)}"


def phases(report: Report) -> str:
    """Where an iteration of RLlib's PPO goes."""
    measures = {
        "sampling_seconds": "Sampling, s",
        "learning_seconds": "Learning, s",
        "learning_busy_cpus": "Busy CPUs in learning",
    }
    options = ("env_runners", "num_learners", "minibatch_size")
    rows = []
    for point in points_in(report.series):
        if point.ok:
            chosen = (point.settings.get(f"method.options.{name}") for name in options)
            labels = [value_text(each or "default") for each in chosen]
            found = (estimates.median(point.tally(name).values) for name in measures)
            rows.append([*labels, value_text(point.settings["num_envs"]), *map(plain.whole, found)])
    titles = ["Runners", "Learners", "Minibatch", "Envs", *measures.values()]
    return f"{table(titles, sorted(rows), labels=4)}\n{setup(report)}"


def _all_ratios(report: Report) -> list[EngineRatio]:
    return [each for own in ratios_of(report.series, report.baseline).values() for each in own]


def _known(report: Report) -> dict[str, list[EngineRatio]]:
    return known_by_engine(_all_ratios(report))


def _by_pause(
    report: Report,
) -> tuple[list[float], dict[tuple[str, str], list[EngineRatio | None]]]:
    """The pauses from the shortest, and for each env and engine a ratio at each."""
    found = {
        (each.series.env, each.engine, each.point.settings.get("pause", 0)): each
        for each in _all_ratios(report)
    }
    pauses = sorted({pause for _, _, pause in found})
    return pauses, {key[:2]: [found.get((*key[:2], pause)) for pause in pauses] for key in found}


def _pause_title(seconds: float) -> str:
    return f"With a {seconds * 1e6:g} µs policy"


def _name(engine: str) -> str:
    return ENGINE_NAMES.get(engine, engine)


def machine(report: Report) -> str:
    return f"{counted(report.frame['workers'].max(), 'CPU')} of an {report.series[0].hardware}"


def _steps(point: Point) -> str:
    return number.whole(point.rate.times((point.steps_per_second or 0) / point.rate.value))


def _ratio(ratio: EngineRatio | None) -> str:
    return times.whole(ratio.estimate) if ratio and ratio.estimate else ""


def table(titles: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> str:
    rule = "|---" * labels + "|--:" * (len(titles) - labels) + "|\n"
    first, *others = (f"| {' | '.join(row)} |\n" for row in (titles, *rows))
    return "".join([first, rule, *others])
