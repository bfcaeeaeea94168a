"""Refusals that come before a turn starts."""

from rest_framework.exceptions import APIException


class Conflict(APIException):
    status_code = 409


class OverLimit(APIException):
    status_code = 429
