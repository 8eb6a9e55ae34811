"""Keeps what goes into a report free of times, addresses and temporary paths, which differ from run to run."""

import re

_NOISE = re.compile(
    r"^(?:[IWE]\d{4} |\d{4}-\d\d-\d\d [\d:.]+: [IWE] |INFO: |WARNING: All log messages|WARNING:(?:tensorflow|absl))"
    r".*\n?",
    re.MULTILINE,
)
_VARYING = re.compile(r"^F\d{4} [\d:.]+ +\d+ |(?<= at )0x[0-9a-f]+|^ +@ +0x.*\n?|\S*/opzip-\w+/\S*", re.MULTILINE)


def steady(text: str) -> str:
    return _VARYING.sub("", _NOISE.sub("", text)).strip() if text else ""
