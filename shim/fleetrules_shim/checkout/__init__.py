"""Which checkout this is: its entry, its folders, `config.toml` and the keys file."""
