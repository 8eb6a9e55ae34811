"""Finds the sets in a folder of op files, since a BUILD file cannot read other files."""

def _sets_in(source):
    """Each registered function's set: the name in its decorator, or else its own."""
    names = []
    pieces = source.split("register_make_test_function(")
    for before, after in zip(pieces, pieces[1:]):
        if before.rpartition("\n")[2].startswith("@"):
            name = after.partition("make_")[2].replace('"', "(").replace("'", "(").partition("(")[0]
            names.append(name.rpartition("_tests")[0])
    return names

def _opzip_sets(ctx):
    build_file = ctx.attr.build_file
    folder = ctx.path(build_file).dirname.get_child(ctx.attr.folder)
    names = []
    for path in folder.readdir():
        if path.basename.endswith(".py"):
            # Reading by label makes Bazel look again when the file changes.
            source = ctx.read(build_file.relative(":%s/%s" % (ctx.attr.folder, path.basename)))
            names += _sets_in(source)
    ctx.file("BUILD", "")
    ctx.file("sets.bzl", "SETS = %r\n" % sorted(names))

opzip_sets = repository_rule(
    doc = "A repository whose `sets.bzl` holds SETS, the names of the sets in a folder of op files.",
    implementation = _opzip_sets,
    attrs = {
        "build_file": attr.label(doc = "The BUILD file beside the folder.", mandatory = True),
        "folder": attr.string(doc = "The folder's name.", mandatory = True),
    },
    local = True,
)
