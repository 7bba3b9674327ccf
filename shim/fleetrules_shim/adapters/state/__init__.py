"""What this machine keeps: the state folder and the rules file."""
