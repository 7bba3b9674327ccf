"""What to tell a cluster, and what its answers mean. Only a fleet that uses one loads this."""
