from contextlib import closing

import pytest

from tests.platform.helpers import WINDOWS, Stage
from tests.platform.lane import Lane


@pytest.fixture
def stage(tmp_path_factory):
    with closing(Stage(tmp_path_factory.mktemp("stage"))) as stage:
        yield stage


@pytest.fixture
def lane(stage, tmp_path):
    return Lane(stage, tmp_path / "it's 規則")


@pytest.fixture
def price_table():
    if WINDOWS:  # an old Wine lacks a system library that every Rust extension links to
        pytest.importorskip("pydantic_core", exc_type=ImportError)
