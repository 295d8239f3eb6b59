"""The error that a rank reports as no failure."""


class UnavailableError(Exception):
    """The method cannot run this cell. The message says what to do."""
