"""Django's Postgres back end, made quick to notice an outage and its end."""
