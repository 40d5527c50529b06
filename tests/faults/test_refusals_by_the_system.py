"""Memory and threads that cannot be had: a typed error or fewer threads, no leak, and a working session."""

import pytest

from tests.faults import refused
from tests.faults.failing import run_preloaded


@pytest.mark.slow
@pytest.mark.parametrize(
    "child", [refused.allocations_in_python, refused.a_limit_on_address_space, refused.threads_in_python]
)
def test_in_python(child, tmp_path):
    run_preloaded(tmp_path, child, tmp_path)
