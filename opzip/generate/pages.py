"""The HTML pages that a generation writes."""

import functools
from collections.abc import Iterator
from typing import Any

import jinja2


@functools.cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(loader=jinja2.PackageLoader("opzip.generate", "."), autoescape=True, trim_blocks=True)


def render(template: str, **values: Any) -> Iterator[str]:
    stream = _environment().get_template(template).stream(**values)
    stream.enable_buffering(1000)
    return stream
