"""One family of benchmarks/profile_families.py, against what Nsight Compute counted on an H200."""

import json

import numpy as np
import pytest

from benchmarks.profile_families import errors_of, profiled
from tests.command_line import ROOT

pytestmark = pytest.mark.crosscheck


def test_the_transposes_take_what_they_took():
    recorded = json.loads((ROOT / "benchmarks/families/h200.json").read_text())
    measured = [row for row in recorded["launches"] if row["family"] == "transpose"]
    errors = list(map(errors_of, profiled("transpose", recorded["gpu"]), measured))
    worst = {name: np.abs([each[name] for each in errors]).max() for name in errors[0]}
    assert len(errors) == len(measured) == 8
    assert max(worst["loads"], worst["stores"], worst["excess"]) <= 0.01
    assert worst["cycles"] <= 0.25
