"""The commit that this envscale was made from. The build runs this file to store it in a wheel."""

import functools
import hashlib
import subprocess
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_STORED = _PACKAGE / "revision.txt"


@functools.cache
def revision() -> str:
    """A version's local part: `+g` and the commit, then a digest of any uncommitted changes.

    Empty for a build that was not made from a checkout.
    """
    if _STORED.exists():
        return _STORED.read_text().strip()
    checkout = _PACKAGE.parents[1]  # an editable install follows its checkout
    if not (checkout / ".git").exists():
        return ""
    try:
        commit = _git(checkout, "rev-parse", "--short=12", "HEAD").decode().strip()
        changes = _git(checkout, "diff", "--no-ext-diff", "--no-color", "HEAD")
    except (OSError, subprocess.CalledProcessError):
        return ""
    if changes:
        return f"+g{commit}.d{hashlib.sha256(changes).hexdigest()[:8]}"
    return f"+g{commit}"


def _git(checkout: Path, *arguments: str) -> bytes:
    command = ["git", "--no-optional-locks", "-C", str(checkout), *arguments]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True).stdout


if __name__ == "__main__":
    print(revision())
