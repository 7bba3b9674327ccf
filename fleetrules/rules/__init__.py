"""What the operator has written: the rules file, the brief and the settings."""
