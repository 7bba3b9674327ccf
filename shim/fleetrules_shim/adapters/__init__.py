"""The real things behind the ports: GitHub, the two sites, the state folder and the pool.

Inside an adapter a failure is raised: an OSError, or `GitHubFailed` for the board. Only the methods
of a port return a `Result`.
"""
