import sys

import pytest

from tests.support.fleet import Fleet, Manager
from tests.support.lanes import Lanes


@pytest.fixture
def fleet():
    if sys.platform == "win32":
        pytest.skip("the stand-in for GitHub listens on a Unix socket")
    fleet = Fleet()
    yield fleet
    fleet.close()


@pytest.fixture
def github(fleet):
    return fleet.github


@pytest.fixture
def manager(fleet):
    return Manager(fleet)


@pytest.fixture
def lanes(fleet, manager):
    return Lanes(fleet, manager)
