"""Routines: messages that are sent for their owner, on a schedule or by a webhook."""
