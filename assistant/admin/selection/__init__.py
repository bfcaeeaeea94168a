"""The playground and the report on selection."""
