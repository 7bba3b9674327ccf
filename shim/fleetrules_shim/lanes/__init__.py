"""Only the name by which a wake of any release starts a supervisor."""
