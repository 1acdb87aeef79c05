"""The wide figures, ranked by warren's ratio to the faster peer."""

from typing import Mapping, Optional, Sequence

from .limits import Limits
from .shapes import Way
from .table import PEERS, TITLES, Row, share
from .targets import Figure
from .wide import Case

RATIO = "× faster peer"
OF_LIMIT = "% of limit"
BUSY = "Client busy, %"
WANTED_RATIO, WANTED_SHARE = 2, 80


def _row(case: Case, figures: Mapping[str, Figure], limits: Mapping[Way, Limits],
         client_busy: Optional[float]) -> Row:
    ours = figures.get("warren", "not run")
    fastest = max((rate for peer in PEERS if isinstance(rate := figures.get(peer), float)),
                  default=0.0)
    bound = case.shape.bound
    limit = limits[case.way].rate(bound, case.size, case.is_usual) if bound else None
    return {"Shape": case.title,
            **{title: figures.get(broker, "") for broker, title in TITLES.items()},
            RATIO: ours / fastest if isinstance(ours, float) and fastest > 0 else "",
            OF_LIMIT: share(ours, limit) if limit and isinstance(ours, float) else "",
            BUSY: round(100 * client_busy) if client_busy else ""}


def _number(figure: Figure) -> Optional[float]:
    return None if isinstance(figure, str) else figure


def rank(cases: Sequence[Case], by_broker: Mapping[str, Mapping[str, Figure]],
         limits: Mapping[Way, Limits], client_busy: Mapping[str, float]) -> list[Row]:
    """The worst first."""
    rows = [_row(case, measured, limits, client_busy.get(case.title)) for case in cases
            if (measured := {broker: figures[case.title] for broker, figures in by_broker.items()
                             if case.title in figures})]
    return sorted(rows, key=lambda row: ratio_of(row) or 0)


def ratio_of(row: Row) -> Optional[float]:
    return _number(row[RATIO])


def is_at_a_limit(row: Row) -> bool:
    return any((_number(row[column]) or 0) >= WANTED_SHARE for column in (OF_LIMIT, BUSY))
