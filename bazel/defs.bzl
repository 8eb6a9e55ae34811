"""Rules that generate and run opzip's zips. They download nothing, and use a Python that has opzip's dependencies."""

_OPZIP = {
    "_main": attr.label(default = Label("//:generate_examples.py"), allow_single_file = True),
    "_sources": attr.label(default = Label("//:sources")),
}

# $1 is generate_examples.py, and the rest goes to opzip.
_SCRIPT = """\
root=$(cd "$(dirname "$1")" && pwd); shift
PYTHONPATH="$root" exec "${OPZIP_PYTHON:-python3}" -B -P -m opzip "$@"
"""

def _zips(ctx):
    if ctx.attr.set:
        output = ctx.actions.declare_file("%s/%s.zip" % (ctx.label.name, ctx.attr.set))
        arguments = [output.dirname, "--zip_to_output", output.basename]
    else:
        output = ctx.actions.declare_directory(ctx.label.name)
        arguments = [output.path, "--all"]
    ctx.actions.run_shell(
        command = _SCRIPT,
        arguments = [ctx.file._main.path, "generate"] + arguments + ctx.attr.flags +
                    ["--op_tests=" + file.path for file in ctx.files.srcs],
        inputs = ctx.files.srcs + ctx.files._sources,
        outputs = [output],
        mnemonic = "OpzipGenerate",
        use_default_shell_env = True,
    )
    return [DefaultInfo(files = depset([output]))]

opzip_zips = rule(
    doc = "One set's zip, or with no `set` a folder of all the zips, made by one pool of workers.",
    implementation = _zips,
    attrs = dict(
        _OPZIP,
        set = attr.string(),
        srcs = attr.label_list(doc = "Op files to use in place of the built-in catalogue.", allow_files = [".py"]),
        flags = attr.string_list(doc = "Further flags of `opzip generate`."),
    ),
)

def _quote(text):
    return "'" + text.replace("'", "'\\''") + "'"

def _run_test(ctx):
    words = [ctx.file._main.short_path, "run"] + [file.short_path for file in ctx.files.zips]
    if ctx.file.known_failures:
        words.append("--known_failures=" + ctx.file.known_failures.short_path)
    script = ctx.actions.declare_file(ctx.label.name + ".sh")
    prelude = '#!/bin/sh\nset -- %s --junit="$XML_OUTPUT_FILE" "$@"\n' % " ".join([_quote(word) for word in words])
    ctx.actions.write(script, prelude + _SCRIPT, is_executable = True)
    files = ctx.files.zips + ctx.files.known_failures + ctx.files.data + ctx.files._sources
    return [DefaultInfo(executable = script, runfiles = ctx.runfiles(files))]

opzip_test = rule(
    doc = "Runs zips. Its `args` are further flags of `opzip run`.",
    implementation = _run_test,
    attrs = dict(
        _OPZIP,
        zips = attr.label_list(allow_files = True, mandatory = True),
        known_failures = attr.label(allow_single_file = True),
        data = attr.label_list(doc = "Files that the flags name, such as a delegate.", allow_files = True),
    ),
    test = True,
)

def opzip_suite(name, sets, srcs = [], flags = [], **test_attributes):
    """Declares SET_zip for each set, NAME for all the zips, and NAME_test, which runs them."""
    for set_name in sets:
        # Manual, so that `bazel build //...` starts TensorFlow once and not once for each set.
        opzip_zips(name = set_name + "_zip", set = set_name, srcs = srcs, flags = flags, tags = ["manual"])
    opzip_zips(name = name, srcs = srcs, flags = flags)
    opzip_test(name = name + "_test", zips = [name], **test_attributes)
