# For Bazel 6 and older. Later versions read MODULE.bazel.
workspace(name = "opzip")

load("//bazel:sets.bzl", "opzip_sets")

opzip_sets(
    name = "opzip_catalogue",
    build_file = "//:BUILD",
    folder = "op_tests",
)
