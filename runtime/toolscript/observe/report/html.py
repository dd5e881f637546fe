"""The templates, with every value escaped and every control code spelt out."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers.python import PythonLexer

from toolscript import __version__
from toolscript.events import Event
from toolscript.observe import text
from toolscript.observe.metrics import measure, prompt_size
from toolscript.observe.report.story import tell
from toolscript.observe.report.timeline import timeline


def render(template: str, events: Sequence[Event]) -> str:
    page = _environment().get_template(template)
    return page.render(
        story=tell(events), metrics=measure(events), timeline=timeline(events), version=__version__
    )


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("toolscript.observe.report"),
        autoescape=True,
        finalize=_inert,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "counted": text.counted,
        "dollars": text.dollars,
        "percent": text.percent,
        "seconds": text.seconds,
        "size": text.size,
        "number": "{:,}".format,
        "prompt_size": prompt_size,
        "highlighted_lines": _highlighted_lines,
        "json": lambda value: json.dumps(value, indent=2, ensure_ascii=False),
        "date": lambda time: f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M} UTC",
    }
    return environment


def _inert(value: object) -> object:
    return value if isinstance(value, Markup) else text.visible(str(value))


def _highlighted_lines(code: str) -> list[Markup]:
    html = highlight(text.visible(code), PythonLexer(stripnl=False), HtmlFormatter(nowrap=True))
    return [Markup(line) for line in html.splitlines()]
