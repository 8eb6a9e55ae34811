"""Says which cases were added, removed or changed between OLD and NEW: each a zip, an unpacked archive or a folder of
them. Exits with 0 if nothing differs beyond tolerance, and with 1 otherwise."""

import gc
from collections import Counter

from absl import flags

from opzip.cli import common
from opzip.errors import UsageError

USAGE = "opzip diff OLD NEW [--filter REGEX] [--brief]"


def define_flags(values: flags.FlagValues) -> None:
    common.define_filter(values)
    flags.DEFINE_boolean("brief", False, "Print the counts for each set, and no cases.", flag_values=values)


def main(values: flags.FlagValues, arguments: list[str]) -> int:
    if len(arguments) != 2:
        raise UsageError(f"Name two zips or two folders of zips: {USAGE}")

    from opzip.archive.diff import HARMLESS, KINDS, diff_archives
    from opzip.archive.labels import bare_label
    from opzip.archive.selection import Criteria, select
    from opzip.report.terminal import printable

    def tally(counts: Counter[str]) -> str:
        return ", ".join(f"{counts[kind]:,} {words}" for kind, words in KINDS.items() if counts[kind])

    sets: dict[str, Counter[str]] = {}
    cases: Counter[str] = Counter()
    old, new = arguments
    gc.set_threshold(100_000)  # or it walks both sides' indexes again and again
    before, after = (select([path], Criteria(disputed=True)) for path in arguments)
    common.say_what_is_missing(before)
    common.say_what_is_missing(after)
    only = None
    if labels := common.label_filter(values):  # labels differ in their folders, so a match on either side counts
        matches = (select([path], Criteria(labels, disputed=True)) for path in arguments)
        only = {bare_label(case.label) for side in matches for case in side.cases}
    for info, changes in diff_archives(before, after, only):
        kinds = {change.kind for change in changes}
        verdict = "changed" if kinds - HARMLESS else "equivalent" if kinds else "identical"
        if kinds & {"added", "removed"}:
            verdict = changes[0].kind
        cases[verdict] += 1
        if changes:
            sets.setdefault(info.set_name, Counter()).update(kinds)
        if changes and not values.brief:
            details = [f"    {change.kind}: {change.detail}" for change in changes if change.detail]
            print(printable("\n".join([f"{verdict} {info.label}", *details])))
    if not cases:
        raise UsageError("No label matches --filter." if values.filter else f"{old} and {new} hold no case.")
    if sets and not values.brief:
        print()
    for name, counts in sets.items():
        print(printable(f"{name}: {tally(counts)}"))
    verdicts = ("added", "removed", "changed", "equivalent", "identical")
    print("Cases:", ", ".join(f"{cases[verdict]:,} {verdict}" for verdict in verdicts))
    return int(bool(cases["added"] or cases["removed"] or cases["changed"]))
