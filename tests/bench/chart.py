"""The wide ratios as SVG: a line for each shape, a panel for each way, and a bar for each size."""

import math
from typing import Iterator, Sequence
from xml.sax.saxutils import escape

from .ranking import WANTED_RATIO, is_at_a_limit, ratio_of
from .shapes import Way
from .table import Row
from .wide import Case

TOP, LINE, BAR, LABELS, PANEL = 76, 21, 8, 390, 180
LEAST, MOST = 0.5, 100
LEGEND = ("warren's rate over the faster peer's. The lower bar of a pair has ten times the number.",
          "Green: twice or more. Blue: within 20% of a measured limit. Orange: neither.")


def _x_of(way: Way, ratio: float) -> float:
    share = math.log(min(max(ratio, LEAST), MOST) / LEAST, MOST / LEAST)
    return round(LABELS + PANEL * list(Way).index(way) + (PANEL - 30) * share, 1)


def _text(x: float, y: float, words: str, anchor: str = "start", size: int = 11) -> str:
    return (f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}" font-size="{size}">'
            f'{escape(words)}</text>')


def _axes(height: int) -> Iterator[str]:
    for way in Way:
        yield _text(_x_of(way, 1), TOP - 24, way.value, size=13)
        for mark in (1, WANTED_RATIO, 10, MOST):
            yield f'<path d="M{_x_of(way, mark)} {TOP - 4}V{height}" stroke="#ccc"/>'
            yield _text(_x_of(way, mark), TOP - 8, f"{mark}×", "middle", 10)


def _bar(case: Case, row: Row, line_y: int) -> Iterator[str]:
    if not (ratio := ratio_of(row)):
        return
    y = line_y + (0 if case.is_usual else BAR + 1)
    left, right = sorted((_x_of(case.way, 1), _x_of(case.way, ratio)))
    colour = "#2e8b57" if ratio >= WANTED_RATIO else "#3b78c2" if is_at_a_limit(row) else "#d9822b"
    yield (f'<rect x="{left}" y="{y}" width="{max(right - left, 2):.1f}" height="{BAR}" '
           f'fill="{colour}"/>')
    yield _text(right + 4, y + BAR - 1, f"{ratio:.{1 if ratio < 10 else 0}f}", size=8)


def as_svg(cases: Sequence[Case], rows: Sequence[Row]) -> str:
    by_title = {row["Shape"]: row for row in rows}
    cases = [case for case in cases if case.title in by_title]
    shapes = list(dict.fromkeys(case.shape for case in cases))
    width, height = LABELS + PANEL * len(Way), TOP + LINE * len(shapes) + 4
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
             'font-family="sans-serif" fill="#222">',
             f'<rect width="{width}" height="{height}" fill="#fff"/>',
             *(_text(8, 16 + 15 * line, words, size=12) for line, words in enumerate(LEGEND)),
             *_axes(height),
             *(_text(LABELS - 4, TOP + LINE * line + 12, shape.title_at(shape.size), "end")
               for line, shape in enumerate(shapes))]
    for case in cases:
        parts += _bar(case, by_title[case.title], TOP + LINE * shapes.index(case.shape))
    return "\n".join([*parts, "</svg>\n"])
