"""The frozen values that go into a plan and come out of it."""
