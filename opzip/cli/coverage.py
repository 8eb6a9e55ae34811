"""Shows the operators, kernels, versions and option values that zips cover, and the holes.

With --faults it also plays simulated runtime faults, and shows which the cases catch.
With --model it shows instead what your own model uses that no case does.
"""

import sys
from pathlib import Path

from absl import flags

from opzip.cli import common, models, selecting
from opzip.errors import UsageError

USAGE = "opzip coverage ZIP_OR_FOLDER... [--faults] [--require FILE] [--model MODEL.tflite] [--json FILE]"


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_bool("faults", False, "Play the simulated faults.", flag_values=values)
    flags.DEFINE_bool("details", False, "List each operator's types, versions and option values.", flag_values=values)
    flags.DEFINE_string("json", None, "Write everything to this file.", flag_values=values)
    text = "Exit with 1 unless every operator, kernel and fault that this file lists is covered."
    flags.DEFINE_multi_string("require", [], text, flag_values=values)
    text = "Seconds after which a model with a fault is taken to hang."
    flags.DEFINE_float("timeout", 10, text, lower_bound=0.01, upper_bound=86400, flag_values=values)
    flags.DEFINE_string("model", None, "A .tflite model to hold the zips against.", flag_values=values)
    selecting.define_selection(values)
    common.define_jobs(values)


def main(values: flags.FlagValues, arguments: list[str]) -> int:
    import orjson

    from opzip.coverage import summary
    from opzip.coverage.registered import registered_operators
    from opzip.coverage.required import read_required
    from opzip.coverage.survey import survey
    from opzip.coverage.trials import play_arithmetic_faults, play_faults
    from opzip.files import write_whole
    from opzip.workers.pool import Pool

    if not arguments:
        raise UsageError(f"Name a zip or a folder of zips. Usage: {USAGE}")
    selection = selecting.selected(values, arguments)
    selection.require_cases()
    common.say_what_is_missing(selection)
    required = {path: read_required(Path(path)) for path in values.require}
    if values.json and Path(values.json).resolve() in {
        Path(path).resolve() for path in (*selection.files(), *required)
    }:
        raise UsageError(f"--json {values.json} is one of the inputs. Choose another name.")
    if values.model is not None:
        return models.show_gaps(values, selection)
    with_faults = values.faults or any(kind == "faults" for lines in required.values() for kind, _ in lines)
    with Pool(values.jobs, preload=["opzip.coverage.trials"]) as pool:
        found = survey(pool, selection)
        outcomes = play_faults(pool, found.candidates, values.timeout) if with_faults else None
        arithmetic = play_arithmetic_faults(pool, found.visitors) if with_faults else None
    findings = summary.summarize(found, registered_operators(), outcomes, arithmetic)
    if values.json:
        write_whole(Path(values.json), orjson.dumps(findings, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE))
    print(*summary.describe(findings, details=values.details), sep="\n", flush=True)

    covered, status = summary.covered(findings), 0
    for path, lines in required.items():
        if lacking := [line for kind, line in lines if line not in covered[kind]]:
            print(f"{path}: {len(lacking)} of {len(lines)} not covered:", *lacking, sep="\n  ", file=sys.stderr)
            status = 1
        else:
            print(f"{path}: all {len(lines)} covered")
    return status
