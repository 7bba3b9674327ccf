"""What follows from the inputs before anything is decided; shared by the duties."""
