"""The wide figures, ranked by warren's ratio to the faster peer: a table and a chart."""

import math
from typing import Mapping, Optional, Sequence
from xml.sax.saxutils import escape

from .limits import Limits
from .table import PEERS, TITLES, Row, share
from .targets import Figure
from .wide import Case

RATIO = "× faster peer"
OF_LIMIT = "% of limit"
BUSY = "Client busy, %"
WANTED_RATIO, WANTED_SHARE = 2, 80


def _row(case: Case, figures: Mapping[str, Figure], limits: Limits,
         client_busy: Optional[float]) -> Row:
    ours = figures.get("warren", "not run")
    fastest = max((rate for peer in PEERS if isinstance(rate := figures.get(peer), float)),
                  default=0.0)
    limit = limits.rate(case.bound, case.size, case.is_usual) if case.bound else None
    return {"Shape": case.title,
            **{title: figures.get(broker, "") for broker, title in TITLES.items()},
            RATIO: ours / fastest if isinstance(ours, float) and fastest > 0 else "",
            OF_LIMIT: share(ours, limit) if limit else "",
            BUSY: round(100 * client_busy) if client_busy else ""}


def _number(figure: Figure) -> Optional[float]:
    return None if isinstance(figure, str) else figure


def rank(cases: Sequence[Case], by_broker: Mapping[str, Mapping[str, Figure]],
         limits: Limits, client_busy: Mapping[str, float]) -> list[Row]:
    """The worst first."""
    rows = [_row(case, measured, limits, client_busy.get(case.title)) for case in cases
            if (measured := {broker: figures[case.title] for broker, figures in by_broker.items()
                             if case.title in figures})]
    return sorted(rows, key=lambda row: _number(row[RATIO]) or 0)


def as_svg(rows: Sequence[Row]) -> str:
    """A bar for each ratio, on a logarithmic scale, from 1."""
    bars = [(str(row["Shape"]), ratio,
             any((_number(row[column]) or 0) >= WANTED_SHARE for column in (OF_LIMIT, BUSY)))
            for row in rows if (ratio := _number(row[RATIO]))]
    top, step, origin, per_decade, width = 44, 15, 420, 130, 900
    height = top + step * len(bars) + 8

    def x_of(ratio: float) -> float:
        return round(origin + per_decade * math.log10(min(max(ratio, 0.5), 2000)), 1)

    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
             'font-family="sans-serif" font-size="11" fill="#222">',
             f'<rect width="{width}" height="{height}" fill="#fff"/>',
             '<text x="8" y="16" font-size="13">warren\'s rate over the faster peer\'s. Green: '
             'twice or more. Blue: within 20% of a limit, such as the client. '
             'Orange: neither.</text>']
    for mark in (1, WANTED_RATIO, 10, 100, 1000):
        parts += [f'<path d="M{x_of(mark)} {top - 6}V{height}" stroke="#ccc"/>',
                  f'<text x="{x_of(mark)}" y="{top - 10}" text-anchor="middle">{mark}×</text>']
    for index, (title, ratio, is_at_limit) in enumerate(bars):
        y = top + step * index
        left, right = sorted((x_of(1), x_of(ratio)))
        colour = "#2e8b57" if ratio >= WANTED_RATIO else "#3b78c2" if is_at_limit else "#d9822b"
        parts += [f'<text x="{x_of(0.5) - 6:g}" y="{y + 9}" text-anchor="end">'
                  f'{escape(title)}</text>',
                  f'<rect x="{left}" y="{y}" width="{right - left:.1f}" height="11" '
                  f'fill="{colour}"/>',
                  f'<text x="{right + 4:g}" y="{y + 9}">{ratio:.{1 if ratio < 10 else 0}f}</text>']
    return "\n".join([*parts, "</svg>\n"])
