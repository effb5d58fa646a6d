import numpy as np
import pandas as pd

import heuristics as hx

OPTIONS = {"good": 1.0, "better": 2.0, "bad": -1.0, "worse": -2.0}


def create_branch_points(get_gain):
    """Return 20 rows for each option in each of 12 projects. `function_loops` identifies the project."""
    random = np.random.default_rng(0)
    rows = [
        {"project": f"p{project}", "module": "m", "function": f"f{function}", "kind": "passes", "site": option}
        | {"option": "on", "gain": get_gain(option, project), "trial": 0, "against": 0, "target": "x86_64"}
        | {"level": "-Oz", "llvm": "22", "is_file_wide": 1, f"option_{option}": 1, "function_loops": project}
        | {"function_calls": random.random()}
        for project in range(12)
        for option in OPTIONS
        for function in range(20)
    ]
    return pd.DataFrame(rows)


def predict_options(model, project):
    features = ({"is_file_wide": 1, f"option_{option}": 1} for option in OPTIONS)
    return [model.predict_file_gain("passes", row, [{"function_loops": project}]) for row in features]


def test_outlying_projects_do_not_change_the_answer_for_an_option():
    model = hx.train(create_branch_points(lambda option, project: OPTIONS[option] * (-3 if project % 6 == 2 else 1)))
    assert predict_options(model, 2) == predict_options(model, 3) == list(OPTIONS.values())


def test_features_decide_where_they_generalise():
    model = hx.train(create_branch_points(lambda option, project: OPTIONS[option] * (1 if project < 6 else -1)))
    assert list(np.sign(predict_options(model, 1))) == [1, 1, -1, -1]
    assert list(np.sign(predict_options(model, 10))) == [-1, -1, 1, 1]
