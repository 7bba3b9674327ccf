"""Sets up what confines a lane: the guard's programs, its token, and its private clone."""
