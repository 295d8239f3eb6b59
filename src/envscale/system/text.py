"""Text: that of a file that a user wrote, and counts in messages."""

from envscale.errors import UsageError


def decode(data: bytes) -> str:
    """UTF-8, with or without a byte-order mark. Raises UsageError, naming the line."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise _refusal(error.object[: error.start]) from None
    if "\0" in text:  # Valid UTF-8, but no text holds it; UTF-16 does.
        raise _refusal(data.partition(b"\0")[0])
    return text


def _refusal(before: bytes) -> UsageError:
    line = 1 + before.count(b"\n")
    return UsageError(f"line {line} is not UTF-8 text; save it as UTF-8")


def counted(count: float, noun: str) -> str:
    """Such as "1 cell" or "1,024 processes"."""
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{count:,.12g} {noun if count == 1 else plural}"
