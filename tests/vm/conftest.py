"""These tests change the whole machine, so they run only in a guest."""

import os

import pytest

from system.conftest import closing, daemon, profctl, spawn  # noqa: F401


@pytest.fixture(autouse=True, scope="session")
def only_in_a_guest():
    if not os.environ.get("PROFILERD_GUEST"):
        pytest.skip("changes the whole machine: run `make test-vm`")
