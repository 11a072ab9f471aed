"""Draws a run as an SVG: for each case, how many times pennon's figure each peer's is."""

import math
from xml.sax.saxutils import escape

Results = dict[str, dict[str, float]]

PEERS = {
    "lance": ("pylance", "#2563eb"),
    "vortex": ("Vortex", "#d97706"),
    "parquet": ("Parquet", "#059669"),
}
TICKS = (0.5, 1, 2, 5, 10, 20, 50, 100)
LEFT, TOP, WIDTH, LINE = 190, 60, 520, 17


def place(ratio: float) -> float:
    """On a logarithmic axis, whose ends take whatever lies beyond them."""
    share = math.log(ratio / TICKS[0], TICKS[-1] / TICKS[0])
    return round(LEFT + WIDTH * min(max(share, 0), 1), 1)


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y + 4}" text-anchor="{anchor}">{escape(words)}</text>'


def dot(x: float, y: float, colour: str) -> str:
    return f'<circle cx="{x}" cy="{y}" r="4" fill="{colour}"/>'


def stroke(path: str, colour: str) -> str:
    return f'<path d="{path}" stroke="{colour}"/>'


def draw(results: Results, goals: dict[str, float]) -> str:
    rows = {name: row for name, row in results.items() if "pennon" in row}
    bottom = TOP + LINE * len(rows)
    parts = [text(LEFT, 14, "A peer's time or size, divided by pennon's. Right of 1, pennon wins.")]
    for nth, (name, colour) in enumerate(PEERS.values()):
        parts += [dot(LEFT + 4 + 90 * nth, 34, colour), text(LEFT + 14 + 90 * nth, 34, name)]
    parts += [stroke(f"M{LEFT + 274} 28v12", "black"), text(LEFT + 282, 34, "goal against pylance")]
    for tick in TICKS:
        colour, label = "#666" if tick == 1 else "#ddd", f"{tick}{'+' * (tick == TICKS[-1])}"
        parts.append(stroke(f"M{place(tick)} {TOP - 10}V{bottom}", colour))
        parts.append(text(place(tick), bottom + 10, label, "middle"))
    for nth, (name, row) in enumerate(rows.items()):
        y = TOP + LINE * nth
        parts += [text(LEFT - 10, y, name, "end"), stroke(f"M{LEFT} {y}h{WIDTH}", "#eee")]
        peers = [peer for peer in reversed(PEERS) if peer in row]
        parts += [dot(place(row[peer] / row["pennon"]), y, PEERS[peer][1]) for peer in peers]
        parts.append(stroke(f"M{place(goals[name])} {y - 6}v12", "black"))
    size = f'width="{LEFT + WIDTH + 30}" height="{bottom + 26}"'
    font = 'font-family="sans-serif" font-size="12"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>'
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
