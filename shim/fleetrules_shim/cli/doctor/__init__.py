"""`doctor`: `main` has the verb and checks this machine, and each other module one subject."""
