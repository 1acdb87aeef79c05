"""A run's figures beside their targets, as a Markdown table or as data."""

from typing import Mapping, Optional, Sequence

from .targets import Figure, Figures, Target

TITLES = {"warren": "warren", "rabbitmq": "RabbitMQ", "lavinmq": "LavinMQ"}
PEERS = ("rabbitmq", "lavinmq")

# A table's cells, by heading.
Row = dict[str, Figure]


def share(part: Figure, whole: Figure) -> Figure:
    """In percent."""
    if isinstance(part, str) or isinstance(whole, str) or whole <= 0:
        return "failed"
    return 100 * part / whole


def format_figure(figure: Optional[Figure]) -> str:
    if figure is None:
        return "not run"
    if isinstance(figure, str):
        return figure
    return f"{figure:,.0f}" if abs(figure) >= 100 else f"{figure:.3g}"


def _target_cell(target: Target) -> str:
    parts = [f"{times:g}× {TITLES[peer]}" for peer, times in target.times.items()]
    return ", ".join(filter(None, [*parts, target.limits()]))


def _row(target: Target, figures: Figures, peers: Sequence[str]) -> list[str]:
    ratios = [target.ratio(figures, peer) for peer in peers]
    return [
        f"`{target.key}`",
        target.unit,
        *(format_figure(figures.get(broker)) for broker in ("warren", *peers)),
        *("" if ratio is None else format_figure(ratio) for ratio in ratios),
        _target_cell(target),
        target.verdict(figures),
    ]


def as_markdown(targets: Sequence[Target], figures: Mapping[str, Figures],
                peers: Sequence[str]) -> str:
    titles = [TITLES[peer] for peer in peers]
    header = ["Workload", "Unit", "warren", *titles, *(f"× {title}" for title in titles),
              "Target", "Result"]
    return _markdown([header, *(_row(target, figures.get(target.key, {}), peers)
                                for target in targets)])


def rows_as_markdown(rows: Sequence[Row]) -> str:
    return _markdown([list(rows[0]), *(list(map(format_figure, row.values())) for row in rows)])


def _markdown(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths)) + " |"
        for row in rows
    )


def as_data(target: Target, figures: Figures) -> dict[str, object]:
    return {
        "workload": target.key,
        "unit": target.unit,
        "figures": figures,
        "ratios": {peer: target.ratio(figures, peer) for peer in PEERS},
        "target": {"times": target.times, "at_most": target.at_most},
        "result": target.verdict(figures),
    }
