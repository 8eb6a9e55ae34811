"""Shows each set, or the named ones, with its number of cases and what it covers."""

import sys

from absl import flags

from opzip.cli.generate import define_op_tests, require_tensorflow

USAGE = "opzip list [SET...] [--op_tests PATH]"


def define_flags(values: flags.FlagValues) -> None:
    define_op_tests(values)
    flags.DEFINE_bool("labels", False, "Print each case's label instead.", flag_values=values)
    flags.DEFINE_bool("no_tests_limit", False, "Allow more than 100,000 grid points in a set.", flag_values=values)


def main(values: flags.FlagValues, arguments: list[str]) -> int:
    require_tensorflow("list")

    from opzip.generate import planning
    from opzip.generate.job import PRELOAD, Job
    from opzip.workers.pool import Pool

    job = Job(planning.read_op_files(values.op_tests), {"no_tests_limit": values.no_tests_limit})
    with Pool(1, PRELOAD) as pool:
        catalogue = planning.find_sets(pool, job)
        planning.check_names(arguments, catalogue)
        plans = planning.plan_sets(pool, job, arguments or list(catalogue.summaries))
    width, total = max(map(len, plans)), 0
    for name, plan in plans.items():
        labels = [point.label for point in plan.points if not point.repeated]
        total += len(labels)
        if plan.error:
            print(f"opzip: The set {name}: {plan.error}", file=sys.stderr)
        else:
            print(
                "\n".join(labels) if values.labels else f"{name:{width}} {len(labels):6}  {catalogue.summaries[name]}"
            )
    if not values.labels:
        print(f"{len(plans)} sets, {total} cases")
    return 2 if any(plan.error for plan in plans.values()) else 0
