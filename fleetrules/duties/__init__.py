"""One module for each thing that the manager decides. `planner` runs them in order."""
