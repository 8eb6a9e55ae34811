"""Writes zips of TFLite models, inputs and expected outputs into OUTPUT_PATH (default: outputs)."""

import importlib.util
import os
import re
import tempfile
import time
from pathlib import Path

from absl import flags

from opzip.cli import common
from opzip.errors import UsageError

USAGE = "opzip generate [OUTPUT_PATH] (--zip_to_output NAME.zip | --all) [flags]"

# Sets see these as `options`.
_SET_FLAGS = {
    "save_graphdefs": "Add each case's GraphDef as text.",
    "run_with_flex": "Allow TensorFlow ops (SELECT_TF_OPS) in the models.",
    "mlir_quantizer": "Use the MLIR quantizer in place of the legacy one.",
    "make_edgetpu_tests": "Only the fully quantized int8 cases, with uint8 inputs and outputs.",
    "make_tf_ptq_tests": "Only the grids that quantize, each both quantized and not.",
    "hlo_aware_conversion": "The same as --make_tf_ptq_tests.",
    "make_forward_compat_test": "Build graphs under a forward-compatibility horizon 30 days ahead.",
    "ignore_converter_errors": "Converter errors do not fail the run.",
    "known_bugs_are_errors": "Converter errors that a set declares as known do fail the run.",
    "skip_high_dimension_inputs": "Sets leave out their cases of rank 5 and more.",
    "no_tests_limit": "Allow more than 100,000 grid points in a set.",
}
_NAME_SUFFIXES = re.compile(r"(_with-flex|_forward-compat|_edgetpu|_mlir-quant)?(_xnnpack)?\.zip$")


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("zip_to_output", None, "NAME.zip: write the set NAME to this file.", flag_values=values)
    flags.DEFINE_list("test_sets", None, "Put these sets, separated by commas, into that one zip.", flag_values=values)
    flags.DEFINE_bool("all", False, "Write a zip for each set, with SHA256SUMS and index.html.", flag_values=values)
    define_op_tests(values)
    flags.DEFINE_integer("seed", 0, "Each case's data follows from this and its label.", flag_values=values)
    flags.DEFINE_integer("samples", 1, "Input sets for each model.", 1, 9999, flag_values=values)
    flags.DEFINE_enum("converter", "batched", ["batched", "plain"], "The route to the models.", flag_values=values)
    flags.DEFINE_float("timeout", 120, "Seconds after which a case counts as hung.", 0.1, flag_values=values)
    strict = "Hold op files to the catalogue's checks: no repeated case, constant output or undeclared dispute."
    flags.DEFINE_bool("strict", False, strict, flag_values=values)
    flags.DEFINE_bool("verbose", False, "Show TensorFlow's log, and every failure.", flag_values=values)
    for define in (common.define_filter, common.define_jobs, common.define_shard, common.define_scheduler):
        define(values)
    for name, text in _SET_FLAGS.items():
        flags.DEFINE_bool(name, False, text, flag_values=values)


def define_op_tests(values: flags.FlagValues) -> None:
    text = "An op file, or a folder of them, to use in place of the built-in catalogue."
    flags.DEFINE_multi_string("op_tests", None, text, flag_values=values)


def require_tensorflow(command: str) -> None:
    if not importlib.util.find_spec("tensorflow"):
        raise UsageError(f"`{command}` needs TensorFlow, which is not installed. In opzip's folder: pip install .")


def main(values: flags.FlagValues, arguments: list[str]) -> int:
    require_tensorflow("generate")

    from opzip.generate import destinations, driver, planning, summary
    from opzip.generate.job import PRELOAD, Job
    from opzip.workers.cluster import open_pool

    start = time.monotonic()
    names = _set_names(values)
    label_filter, shard = common.label_filter(values), common.shard(values)
    op_files = planning.read_op_files(values.op_tests)
    folder = _output_folder(arguments)
    job = Job(
        op_files,
        {name: bool(values[name].value) for name in _SET_FLAGS},
        values.seed,
        values.samples,
        batched=values.converter == "batched",
        strict=values.strict or op_files is None,
        verbose=values.verbose,
    )
    os.environ["OPZIP_VERBOSE"] = str(int(values.verbose))  # read where TensorFlow is imported
    with open_pool(values.jobs, PRELOAD, values.scheduler) as pool:
        catalogue = planning.find_sets(pool, job)
        if names:
            planning.check_names(names, catalogue)
        zips = {values.zip_to_output: names} if names else {f"{name}.zip": [name] for name in catalogue.summaries}
        request = driver.Request(folder, zips, bool(values.test_sets), label_filter, shard, values.timeout)
        destinations.check_replaceable(request, with_index=values.all)
        plans = planning.plan_sets(pool, job, names or list(catalogue.summaries))
        for name in names:
            if plans[name].error:
                raise UsageError(f"The set {name}: {plans[name].error}")
        written = list(driver.generate(pool, planning.choose_route(pool, job), request, plans))
    if values.all:
        summary.write_folder_index(request, written, catalogue.summaries)
    return 0 if summary.print_summary(written, catalogue.errors, time.monotonic() - start, values.verbose) else 1


def _set_names(values: flags.FlagValues) -> list[str]:
    """Empty for --all."""
    if values.all == bool(values.zip_to_output) or (values.all and values.test_sets):
        raise UsageError("Pass either --zip_to_output NAME.zip (with or without --test_sets) or --all.")
    if values.all:
        return []
    name = values.zip_to_output
    if not name.endswith(".zip") or Path(name).name != name:
        raise UsageError(f"--zip_to_output takes a name like add.zip, not {name}. A folder goes first, as OUTPUT_PATH.")
    return list(dict.fromkeys(filter(None, values.test_sets or []))) or [_NAME_SUFFIXES.sub("", name)]


def _output_folder(arguments: list[str]) -> Path:
    if len(arguments) > 1:
        raise UsageError(f"Expected one OUTPUT_PATH, but got {' '.join(arguments)}.")
    folder = Path(arguments[0] if arguments else "outputs")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UsageError(
            f"Cannot write to the folder {folder}: {error.strerror}. Choose another OUTPUT_PATH."
        ) from None
    return folder
