exports_files(glob(["*.bzl"]))

filegroup(
    name = "no_coverage_tool",
    srcs = ["BUILD"],
    visibility = ["//visibility:public"],
)
