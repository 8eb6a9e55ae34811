"""Names for files and C identifiers, made from users' text."""

import hashlib
import re

_LONGEST = 80


def safe_name(text: str) -> str:
    """Letters, digits and single underscores. Different texts give names that differ by more than letter case."""
    if re.fullmatch(r"[a-z][a-z\d]*(_[a-z\d]+)*", text) and len(text) <= _LONGEST:
        return text
    words = "_".join(re.findall(r"[A-Za-z\d]+", re.sub(r"-(?=\d)", "m", text), re.ASCII))
    return f"{words[:_LONGEST].rstrip('_') or 'x'}_{hashlib.sha256(text.encode()).hexdigest()[:8]}"
