from contextlib import closing

import pytest

from tests.platform.helpers import Stage


@pytest.fixture
def stage(tmp_path_factory):
    with closing(Stage(tmp_path_factory.mktemp("stage"))) as stage:
        yield stage
