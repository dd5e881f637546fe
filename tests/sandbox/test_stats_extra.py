"""The `stats` extra works in a locked sandbox, and the model is told of it."""

import pytest

from toolscript import Sandbox

PROGRAM = """
import numpy as np, pandas as pd, statsmodels.formula.api as smf
from rapidfuzz import process
from scipy import optimize, stats
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_score

df = pd.DataFrame({"x": np.arange(40.0)}).assign(y=lambda df: 3 * df.x + 2)
print(round(stats.linregress(df.x, df.y).slope), round(optimize.linprog([1], bounds=[(4, 9)]).fun))
print(round(smf.ols("y ~ x", df).fit().params["Intercept"]))
print(sorted(KMeans(2, random_state=0).fit([[0], [2], [10], [12]]).cluster_centers_.ravel().tolist()))
forest = RandomForestClassifier(5, n_jobs=-1, random_state=0)
print(len(cross_val_score(forest, df[["x"]], df.x > 19, cv=2, n_jobs=-1)))
print(process.extractOne("Acme Ltd", ["Apex", "Acme Ltd."])[0])
print(df.head(1).to_markdown(index=False).splitlines()[0].replace(" ", ""))
"""


def test_each_package_does_real_work(backend):
    pytest.importorskip("statsmodels")
    with Sandbox(backend=backend) as box:
        assert "scipy, statsmodels, sklearn, rapidfuzz, tabulate" in box.tool_definition["description"]
        run = box.run(PROGRAM)
    assert (run.error, run.stderr) == (None, ""), run.summary
    assert run.stdout.splitlines() == ["3 4", "2", "[1.0, 11.0]", "2", "Acme Ltd.", "|x|y|"]
