"""Recordings, without the wakes that would leave them."""

from dataclasses import replace
from datetime import timedelta

from fleetrules import Recording


def recorded(seen, minutes_later=0):
    time = seen.board.taken_at + timedelta(minutes=minutes_later)
    seen = replace(seen, board=replace(seen.board, taken_at=time))
    return Recording(**vars(seen), planned=seen.plan(), follow_up=(), outcomes=(), status_line="")
