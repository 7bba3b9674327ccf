"""What people see in a terminal. Only these modules import rich, and only when needed."""
