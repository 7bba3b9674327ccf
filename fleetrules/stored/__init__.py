"""What we store as JSON: the codec, and the upgrade of what earlier releases stored."""
