"""What the verbs decide and tell: commands, doctor, prune, report, backtest, describe."""
