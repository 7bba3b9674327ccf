"""Gather, plan, run, report. It knows the world only through `ports`."""
