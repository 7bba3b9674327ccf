"""What runs in or for one lane, at either site: its folder, supervisor, guard, sandbox and pod."""
