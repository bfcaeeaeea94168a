"""Telling people, in a channel or by mail, that a run has ended or a call waits."""
