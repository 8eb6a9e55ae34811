load("@opzip_catalogue//:sets.bzl", "SETS")
load("//bazel:defs.bzl", "opzip_suite")

package(default_visibility = ["//visibility:public"])

exports_files(["generate_examples.py"])

filegroup(
    name = "sources",
    srcs = glob(
        [
            "*.py",
            "op_tests/**/*.py",
            "op_tests/defects/*.toml",
            "opzip/**",
        ],
        exclude = ["**/__pycache__/**"],
    ),
)

opzip_suite(
    name = "zips",
    size = "large",
    known_failures = "known_failures.txt",
    sets = SETS,
)
