"""Lanes as Kubernetes Jobs: the wake's side here, and the lane's own in `pod`."""
