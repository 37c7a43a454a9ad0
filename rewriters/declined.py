"""The exception with which a rule, or anything that it calls, refuses a place."""


class Declined(Exception):
    """The place cannot be rewritten safely; the message says why."""
