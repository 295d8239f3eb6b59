"""Records rliable's answers, which tests/study/test_estimates.py holds ours to.

rliable 1.2.0 does not import beside pandas 3, so run this in an environment of its own:

    pip install rliable 'pandas<3'
    python tests/support/record_rliable.py > tests/study/data/rliable.json
"""

import json
from importlib.metadata import version

import numpy as np
from rliable import library, metrics

random = np.random.default_rng(0)
np.random.seed(0)
SCORES = {  # a row for each seed, and a column for each env
    "one env": random.normal(100, 20, (10, 1)),
    "a count that four does not divide": random.normal(-5, 1, (7, 3)),
    "envs that lie apart": random.normal(np.arange(5), 0.3, (10, 5)),
    "heavy tails": random.lognormal(random.normal(size=26), 1, (5, 26)),
}
SCORES = {name: scores.round(3) for name, scores in SCORES.items()}
values, intervals = library.get_interval_estimates(
    SCORES, lambda scores: np.array([metrics.aggregate_iqm(scores)]), reps=20_000
)
cases = {
    name: {"envs": scores.T.tolist(), "iqm": [*values[name], *intervals[name].ravel()]}
    for name, scores in SCORES.items()
}
print(json.dumps({"rliable": version("rliable"), "cases": cases}))
