"""Lists of operators, kernels and faults that must be covered."""

import re
from pathlib import Path

from opzip.errors import UsageError

_HEADER = "operator\tinput_types\toutput_types"
_FORMS = {
    "operators": re.compile(r"\w+"),
    "kernels": re.compile(r"\w+\t[a-z\d+]*(\t[a-z\d+]*)?"),
    "faults": re.compile(r"\w+ [\w+]+ (ignores|swaps|truncates|changes|drops|pads) \w+(=\d+)?( on [\w ,]+)?"),
}


def read_required(path: Path) -> list[tuple[str, str]]:
    """The kind and the spelling of each line."""
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise UsageError(f"Cannot read --require {path}: {cause}.") from None
    required = []
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or line == _HEADER or line.startswith("#"):
            continue
        kind = next((kind for kind, form in _FORMS.items() if form.fullmatch(line)), None)
        if kind is None:
            raise UsageError(
                f"{path}, line {number}: {line[:60]!r} is not an operator ('ADD'), a kernel ('ADD', input types and "
                "output types, with tabs between) or a fault ('CONV_2D int8 ignores padding')."
            )
        required.append((kind, line + "\t" * (kind == "kernels" and line.count("\t") == 1)))  # one with no outputs
    if not required:
        raise UsageError(f"--require {path} lists nothing. Give it an operator, a kernel or a fault on each line.")
    return required
