"""What system tests and benchmarks stand on. tests/system/conftest.py makes fixtures of it."""

import pytest

pytest.register_assert_rewrite("harness.daemon", "harness.profctl", "harness.workloads")
