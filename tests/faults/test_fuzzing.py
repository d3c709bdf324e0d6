"""Keeps the fuzz targets in working order, and holds what they have found."""

import pytest

from fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_passes_its_own_seeds(name, tmp_path):
    with TARGETS[name](tmp_path) as (run, seeds):
        assert seeds
        for seed in seeds:
            run(seed)
