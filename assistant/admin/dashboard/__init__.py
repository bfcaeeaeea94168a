"""The dashboard of turns, calls and spending."""
