"""The real things behind the ports: GitHub, the lanes, the state folder and the system."""
