"""The registered tools: each process's cached copy, and admins' bulk edits."""
