"""Parameters: how they are initialised, described and shared."""
