"""What several sets share. Nothing here registers a set."""
