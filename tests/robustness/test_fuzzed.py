"""A quick, seeded version of the fuzzing in tests/fuzz.py."""

from functools import cache

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.fuzz import EXTREME_VALUES, apply_edits
from tests.support.targets import TARGETS, run_target

EXTREMES = st.sampled_from(EXTREME_VALUES)
EDITS = st.lists(
    st.tuples(st.floats(0, 1), EXTREMES | st.binary(max_size=4), st.booleans()),
    min_size=1,
    max_size=4,
)


@cache
def load_seeds(name):
    return TARGETS[name].load_seeds()


@pytest.mark.parametrize("name", TARGETS)
@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)
@given(seed_index=st.integers(0, 99), edits=EDITS, length_fraction=st.just(1.0) | st.floats(0, 1))
def test_no_input_causes_an_internal_error(name, seed_index, edits, length_fraction):
    run_target(
        name,
        apply_edits(load_seeds(name)[seed_index % len(load_seeds(name))], edits, length_fraction),
    )
