"""Running Toolcrib for a team: health, metrics, logs, checks and backups."""
