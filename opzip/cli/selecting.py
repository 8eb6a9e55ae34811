"""The flags that choose cases by what their models hold, and by their strength."""

import functools
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from absl import flags

from opzip.cli import common

if TYPE_CHECKING:
    from opzip.archive.selection import Selection
    from opzip.profiles.wanted import Wanted
    from opzip.workers.shards import Shard


def define_profile(values: flags.FlagValues, text: str) -> None:
    flags.DEFINE_string("profile", None, text, flag_values=values)


def define_wanted(values: flags.FlagValues) -> None:
    text = "Only these operators, such as CONV_2D,ADD."
    flags.DEFINE_multi_string("operator", [], text, flag_values=values)
    text = "Only operators whose data has one of these types, such as int8,int16."
    flags.DEFINE_multi_string("dtype", [], text, flag_values=values)
    define_profile(values, "A TOML file that says what a target takes. Only models that fit it throughout.")


def define_selection(values: flags.FlagValues) -> None:
    common.define_filter(values)
    define_wanted(values)
    text = "Only this many cases of the selection: the strongest, strongest first."
    flags.DEFINE_integer("budget", None, text, 1, flag_values=values)


def wanted(values: flags.FlagValues) -> "Wanted":
    """Operators are left to the caller to check, since an archive may hold any custom op."""
    from opzip.model.options import TYPE_CODES
    from opzip.profiles.reading import check_names, read_profile
    from opzip.profiles.wanted import Wanted

    operators, dtypes = (
        frozenset(name.strip() for text in texts for name in text.split(","))
        for texts in (values.operator, values.dtype)
    )
    check_names("--dtype", sorted(dtypes), TYPE_CODES, "type")
    return Wanted(operators, dtypes, None if values.profile is None else read_profile(Path(values.profile)))


def selected(
    values: flags.FlagValues,
    paths: list[str],
    *,
    disputed: bool = False,
    shard: "Shard | None" = None,
    leave_budget: bool = False,
) -> "Selection":
    from opzip.archive.selection import Criteria, select
    from opzip.profiles.reading import OPERATORS, check_names
    from opzip.report.terminal import printable

    asked, choose = wanted(values), None
    if values.budget and not leave_budget:
        from opzip.coverage.strength import strongest

        choose = functools.partial(strongest, count=values.budget, vouched=bool(asked.profile))
    selection = select(paths, Criteria(common.label_filter(values), disputed, shard, asked), choose)
    held = {name for source in selection.sources for name in source.operators}
    check_names("--operator", sorted(asked.operators), OPERATORS | held, "operator")
    listed = asked.operators or (asked.profile.operators if asked.profile and not asked.dtypes else None)
    if held and not values.filter and (absent := sorted(set(listed or ()) - held)):
        print(printable(f"opzip: No case is selected for {', '.join(absent)}."), file=sys.stderr)
    return selection
