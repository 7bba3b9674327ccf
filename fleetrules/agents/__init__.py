"""How each agent is started and read, and what follows when its turn fails."""
