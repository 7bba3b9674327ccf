"""The `fleetrules` command: `main` lists the verbs, and each verb has a file named for it."""
