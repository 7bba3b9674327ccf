"""The board, indexed: whose claims stand, what was delivered, and who is trusted."""
