"""Draws a run as SVG: messages a second above, and each host's faults below."""

import collections
from html import escape

from .faults import SERVERS

LEFT, WIDTH, TOP, CHART, ROW = 60, 820, 50, 120, 16
FAULT_COLOURS = {"kill": "#d55e00", "power": "#000000", "stop": "#e69f00", "freeze": "#56b4e9",
                 "cut": "#cc79a7", "one-way cut": "#7b3294", "delay": "#999999", "drain": "#f0e442"}
RATE_COLOURS = {"delivered/s": "#009e73", "confirmed/s": "#0072b2"}


def text(x, y, words, anchor="start"):
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(str(words))}</text>'


def box(x, y, width, height, colour, title=""):
    return (f'<rect x="{x:.0f}" y="{y}" width="{max(width, 1):.0f}" height="{height}" '
            f'fill="{colour}" opacity=".75"><title>{escape(title)}</title></rect>')


def legend():
    x = LEFT
    for name, colour in {**RATE_COLOURS, **FAULT_COLOURS}.items():
        yield box(x, 26, 10, 10, colour) + text(x + 14, 35, name)
        x += 28 + 6.5 * len(name)


def draw(title, began, ended, ledgers, spans):
    """`spans` holds each fault with its start and end."""
    def x_of(moment):
        return LEFT + (moment - began) / (ended - began) * WIDTH

    def per_second(series):
        counts = collections.Counter(int(at - began) for times in series for at in times)
        return [counts[second] for second in range(int(ended - began))]

    rates = {"delivered/s": per_second(ledger.delivery_times for ledger in ledgers),
             "confirmed/s": per_second(ledger.confirm_times for ledger in ledgers)}
    # Catching up makes peaks that would flatten the rest.
    highest = 2 * max([1, *rates["confirmed/s"]])
    base = TOP + CHART
    bottom = base + 8 + ROW * len(SERVERS)
    parts = [text(LEFT, 16, title), *legend(), text(LEFT - 6, TOP + 4, f"≥{highest}", "end"),
             text(LEFT - 6, base + 4, 0, "end")]
    for name, counts in rates.items():
        points = " ".join(f"{x_of(began + second + 0.5):.0f},"
                          f"{base - min(count / highest, 1) * CHART:.0f}"
                          for second, count in enumerate(counts))
        parts.append(f'<polyline fill="none" stroke="{RATE_COLOURS[name]}" points="{points}"/>')
    for row, host in enumerate(SERVERS):
        y = base + 8 + ROW * row
        parts.append(text(LEFT - 6, y + 11, host.name, "end"))
        parts += [box(x_of(start), y, x_of(end) - x_of(start), ROW - 3, FAULT_COLOURS[fault.kind],
                      str(fault)) for fault, start, end in spans if host in fault.hosts]
    step = next(each for each in (5, 30, 60, 300, 3600, 86400) if ended - began < 15 * each)
    parts += [text(x_of(began + second), bottom + 14, f"{second} s", "middle")
              for second in range(0, int(ended - began), step)]
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {LEFT + WIDTH + 20} {bottom + 24}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])
