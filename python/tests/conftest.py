"""Counts PyTorch's samples by their outcome, and prints that at the end."""

import collections

import pytest

TALLY = collections.defaultdict(collections.Counter)


@pytest.fixture
def tally(request):
    """This test function's counter."""
    return TALLY[request.node.originalname]


def pytest_terminal_summary(terminalreporter):
    for name, outcomes in TALLY.items():
        counts = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
        terminalreporter.write_line(f"{name}: {counts}")
