"""Parses and writes every text format that the fleet uses."""
