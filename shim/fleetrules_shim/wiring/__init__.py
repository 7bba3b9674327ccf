"""Connects the wake to the real GitHub, state folder and lanes of one checkout."""
