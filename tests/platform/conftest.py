from contextlib import closing

import pytest

from tests.platform.helpers import Stage
from tests.platform.lane import Lane


@pytest.fixture
def stage(tmp_path_factory):
    with closing(Stage(tmp_path_factory.mktemp("stage"))) as stage:
        yield stage


@pytest.fixture
def lane(stage, tmp_path):
    return Lane(stage, tmp_path / "it's 規則")
