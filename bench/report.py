"""Writes the results of `run.py --json` into docs/performance.md and its chart."""

import argparse
import json
import math
import re
import textwrap
from html import escape
from pathlib import Path
from statistics import median
from typing import Any

Run = dict[str, Any]
Row = dict[str, Any]

HEADER = (
    f"| {'row':<13} | {'work':<30} | {'peer':<10} |  theirs |    ours |  ratio |     rounds "
    f"| target    |\n|{'|'.join('-' * n for n in (15, 32, 12))}|--------:|--------:|-------:"
    "|-----------:|-----------|"
)

# Of float32 fbank.
_GIGABYTES_PER_SECOND = 100 * 80 * 4 / 1e9


def ratio(row: Row) -> float:
    """Return how many times as fast as the peer we are."""
    return float(median(row["ours"]) / median(row["theirs"]))


def setting(run: Run) -> str:
    """Describe the machine, the peers and the audio."""
    peers = ", ".join(f"{name} {version}" for name, version in run["peers"].items())
    return textwrap.fill(
        f"{run['cpu']}, {run['cores']} cores, vector path `{run['vector_path']}`. Peers: {peers}. "
        f"Audio: {run['corpus']}. Audio seconds per CPU second, median of {run['rounds']} rounds.",
        120,
    )


def line(name: str, row: Row) -> str:
    """Return a row of the table under HEADER."""
    ratios = [ours / theirs for ours, theirs in zip(row["ours"], row["theirs"], strict=True)]
    verdict = "none"
    if target := row["target"]:
        verdict = f"{target:g}× {'met' if ratio(row) >= target else 'MISSED'}"
    return (
        f"| {f'`{name}`':<13} | {row['title']:<30} | {row['peer']:<10} "
        f"| {median(row['theirs']):>7,.0f} | {median(row['ours']):>7,.0f} | {ratio(row):>5.1f}× "
        f"| {f'{min(ratios):.1f}-{max(ratios):.1f}':>10} | {verdict:<9} |"
    )


def resources(run: Run) -> str:
    """Return a table of all that is not a ratio to a peer."""
    rows, facts = run["rows"], []
    for name in ("serve", "daemons"):
        for key, title in (
            ("microseconds", "CPU µs for an audio second"),
            ("megabytes", "peak resident MB, batches included"),
        ):
            if name in rows:
                figures = ", ".join(f"{who} {n:.0f}" for who, n in rows[name][key].items())
                facts.append((name, title, figures))
    if row := rows.get("allocations"):
        for key, title in (("worker", "to make a batch"), ("pool", "a batch, in all of `serve`")):
            figures = (
                f"{row[key]['allocations']:.0f}, of {row[key]['allocated_bytes'] / 1e3:.0f} KB"
            )
            facts.append(("allocations", f"allocations {title}", figures))
    if row := rows.get("scaling"):
        figures = f"{row['two']:,.0f} against {row['one']:,.0f}: {row['two'] / row['one']:.2f}×"
        facts.append(("scaling", "audio seconds a second, on two cores and on one", figures))
    if row := rows.get("ceilings"):
        for key, title in (("memcpy", "one `memcpy`"), ("unix_socket", "a Unix socket, both ends")):
            most = 1 / (row[key] * _GIGABYTES_PER_SECOND)
            figures = f"{row[key]:.2f} CPU seconds a GB, or {most:,.0f} audio seconds of fbank each"
            facts.append(("ceilings", title, figures))
    lines = [f"| `{name}` | {title} | {figures} |" for name, title, figures in facts]
    return "\n".join(["| row | measure | result |", "| --- | --- | --- |", *lines] if facts else [])


def chart(rows: list[Row]) -> str:
    """Return an SVG with a bar for each ratio, and a mark at each target."""
    left, span, step, top = 210, 440, 24, 44
    most = math.ceil(max(max(ratio(row), row["target"] or 0) for row in rows))
    height = top + step * len(rows) + 10

    def x(times: float) -> float:
        return round(left + span * times / most, 1)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 {height}" width="800" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{left}" y="24" font-weight="bold">'
        "Times the fastest peer, per CPU second. A black mark is the target.</text>",
    ]
    for index, row in enumerate(rows):
        y, times, target = top + step * index, ratio(row), row["target"]
        colour = "#e08a3c" if times < (target or 0) else "#5b9bd5"
        parts += [
            f'<text x="{left - 8}" y="{y + 13}" text-anchor="end">{escape(row["title"])}</text>',
            f'<path d="M{left} {y + 8}H{x(times)}" stroke="{colour}" stroke-width="16"/>',
            f'<text x="{x(max(times, target or 0)) + 6}" y="{y + 13}">'
            f"{times:.1f}× {escape(row['peer'])}</text>",
        ]
        if target:
            parts.append(f'<path d="M{x(target)} {y - 2}v20" stroke="black" stroke-width="2"/>')
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    run = json.loads(parser.parse_args().results.read_text())
    compared = {name: row for name, row in run["rows"].items() if "peer" in row}
    table = "\n".join([HEADER, *(line(name, row) for name, row in compared.items())])
    page = Path(__file__).resolve().parents[1] / "docs" / "performance.md"
    text = page.read_text()
    for name, part in (("speeds", f"{setting(run)}\n\n{table}"), ("resources", resources(run))):
        before, _, after = re.split(f"<!-- /?{name} -->", text)
        text = f"{before}<!-- {name} -->\n{part}\n<!-- /{name} -->{after}"
    page.write_text(text)
    page.with_suffix(".svg").write_text(chart(list(compared.values())))


if __name__ == "__main__":
    main()
