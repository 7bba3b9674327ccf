"""What runs in a lane's container."""
