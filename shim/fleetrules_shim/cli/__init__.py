"""The `fleetrules` command, and what `manager-tick.sh` hands over to."""
