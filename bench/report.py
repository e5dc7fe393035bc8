"""Writes the results of `run.py --json` into docs/performance.md, its chart and the README.

A page has a pair of comments for each section, as in `<!-- loaders -->` and `<!-- /loaders -->`.
All that lies between them is replaced.
"""

import argparse
import json
import math
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from html import escape
from pathlib import Path
from statistics import median
from typing import Any

Run = dict[str, Any]
Result = dict[str, Any]

# These are the names of our sides in a result's speeds. Every other side is a peer.
OURS, OURS_AVX2 = "speechfeed", "speechfeed on AVX2"

_ROOT = Path(__file__).resolve().parents[1]
_PAGE, _README = _ROOT / "docs" / "performance.md", _ROOT / "README.md"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table whose columns line up in a terminal too."""
    cells = [header, *rows]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def sections(run: Run) -> dict[str, str]:
    """Return the text of each section that the run has results for."""
    written = {"machine": _machine(run)}
    for name, (source, write) in _SECTIONS.items():
        results = [result for result in run["results"] if result["table"] == source]
        if results:
            written[name] = write(results)
    return written


def _paragraph(text: str) -> str:
    return textwrap.fill(text, 120, break_on_hyphens=False)


def _machine(run: Run) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in run["peers"].items())
    speech = " ".join(f"The {name} speech is {text}." for name, text in run["speech"].items())
    return _paragraph(
        f"The machine has {run['cores']} cores of an {run['cpu']}, on which speechfeed takes its "
        f"`{run['vector_path']}` path. Each speed is the median of {run['rounds']} rounds. "
        f"{speech} Tables that name no speech use the {next(iter(run['speech']))} one. "
        f"The peers are {versions}."
    )


def speed_text(result: Result, side: str) -> str:
    """Return a side's median speed, or nothing if it took no part."""
    return f"{median(result['speeds'][side]):,.0f}" if side in result["speeds"] else ""


def fastest_peer(result: Result) -> str:
    """Return the name of the peer with the greatest median speed."""
    speeds: dict[str, list[float]] = result["speeds"]
    return max(speeds.keys() - {OURS, OURS_AVX2}, key=lambda name: median(speeds[name]))


def median_ratio(result: Result, side: str, other: str) -> float:
    """Return how many times as fast as `other` a side is."""
    return float(median(result["speeds"][side]) / median(result["speeds"][other]))


def _ratio_and_range(result: Result, side: str, other: str) -> str:
    """Return the ratio of the medians, and the least and the greatest ratio of a round."""
    rounds = [a / b for a, b in zip(result["speeds"][side], result["speeds"][other], strict=True)]
    return f"{median_ratio(result, side, other):.2f}× ({min(rounds):.1f} to {max(rounds):.1f})"


def _times_lhotse(result: Result, side: str) -> str:
    return f"{median_ratio(result, side, 'Lhotse'):.2f}×" if "Lhotse" in result["speeds"] else ""


def _loaders(results: list[Result]) -> str:
    sides = ["Lhotse", "DALI", "PyAV", OURS]
    rows = (
        [
            *(f"`{result['row']}`", result["title"], result["speech"]),
            *(speed_text(result, side) for side in sides),
            _ratio_and_range(result, OURS, fastest_peer(result)),
            _times_lhotse(result, OURS),
        ]
        for result in results
    )
    return table(["row", "files", "speech", *sides, "times the fastest", "times Lhotse"], rows)


def _avx2(results: list[Result]) -> str:
    if OURS_AVX2 not in results[0]["speeds"]:
        return "speechfeed used no AVX-512 in this run, so there is no second set of figures."
    rows = (
        [
            *(f"`{result['row']}`", result["speech"], speed_text(result, OURS_AVX2)),
            _ratio_and_range(result, OURS_AVX2, fastest_peer(result)),
            _times_lhotse(result, OURS_AVX2),
        ]
        for result in results
    )
    return table(["row", "speech", OURS_AVX2, "times the fastest", "times Lhotse"], rows)


def _beside_fastest_peer(results: list[Result]) -> str:
    rows = []
    for result in results:
        peer = fastest_peer(result)
        speeds = speed_text(result, peer), speed_text(result, OURS)
        ratio = _ratio_and_range(result, OURS, peer)
        rows.append([f"`{result['row']}`", result["title"], peer, *speeds, ratio])
    return table(["row", "work", "peer", "its speed", OURS, "times the peer"], rows)


def _two_sides(results: list[Result]) -> str:
    rows = []
    for result in results:
        first, second = result["speeds"]
        speeds = (f"{side}: {speed_text(result, side)}" for side in (first, second))
        ratio = _ratio_and_range(result, first, second)
        rows.append([f"`{result['row']}`", result["title"], *speeds, ratio])
    return table(["row", "work", "speed", "beside", "ratio"], rows)


def _segments(results: list[Result]) -> str:
    (result,) = results
    row = ["`segments`", speed_text(result, "file"), speed_text(result, "segment")]
    return table(
        ["row", "files of 5 s", "5 s segments of an hour", "a segment's cost, in files"],
        [[*row, _ratio_and_range(result, "file", "segment")]],
    )


def _processes(results: list[Result]) -> str:
    rows = (
        [
            *(f"`{result['row']}`", name, f"{microseconds:.0f}"),
            f"{result['megabytes'][name]:.0f}" if name in result["megabytes"] else "",
        ]
        for result in results
        if result["row"] in ("flac", "daemons") and result["speech"] == results[0]["speech"]
        for name, microseconds in result["microseconds"].items()
    )
    return table(["row", "process", "CPU µs for an audio second", "peak resident MB"], rows)


def _profile(results: list[Result]) -> str:
    codecs = results[0]["codecs"]
    rows = (
        [
            title,
            *(f"{share:.0%}" for share in profile["parts"].values()),
            ", ".join(f"`{name}` {share:.0%}" for name, share in profile["functions"].items()),
        ]
        for title, profile in codecs.items()
    )
    return table(["files", *next(iter(codecs.values()))["parts"], "the costliest functions"], rows)


def _indexing(results: list[Result]) -> str:
    rows = ([title, f"{rate:,.0f}"] for title, rate in results[0]["codecs"].items())
    return table(["files", "files indexed in a CPU second"], rows)


def _planning(results: list[Result]) -> str:
    (result,) = results
    header = ["planner", "utterances", "utterances a CPU second", "peak MB", "padding", "spread"]
    rows = (
        [
            *(plan["planner"], f"{plan['rows']:,}", f"{plan['rows'] / plan['cpu_seconds']:,.0f}"),
            f"{plan['peak_bytes'] / 1e6:,.0f}" if plan["peak_bytes"] else "",
            *(f"{plan['padding']:.1%}", f"{plan['rank_spread']:.1%}"),
        ]
        for plan in result["plans"]
    )
    waits = _paragraph(
        f"With that catalog cached, a new `Loader` starts its server and delivers a first batch in "
        f"{result['first_batch']:.2f} s. One that resumes at 90% of the epoch takes "
        f"{result['first_resumed_batch']:.2f} s."
    )
    return f"{table(header, rows)}\n\n{waits}"


def _filtering(results: list[Result]) -> str:
    (result,) = results
    return _paragraph(
        f"After a bound of `filter.where` has changed, `speechfeed plan` tests a number and a text "
        f"in {result['rows']:,} cached rows, and plans the {result['kept']:,} that stay, in "
        f"{result['cpu_seconds']:.1f} CPU seconds."
    )


def _faults(results: list[Result]) -> str:
    rows = ([fault, f"{wait:.2f} s"] for fault, wait in results[0]["waits"].items())
    return table(["fault", "longest wait for a batch"], rows)


# Each section of the page is written from the results of one table of rows.
_SECTIONS: dict[str, tuple[str, Callable[[list[Result]], str]]] = {
    "loaders": ("loaders", _loaders),
    "avx2": ("loaders", _avx2),
    "augmentation": ("augmentation", _beside_fastest_peer),
    "functions": ("functions", _two_sides),
    "tasks": ("tasks", _beside_fastest_peer),
    "segments": ("segments", _segments),
    "steps": ("steps", _beside_fastest_peer),
    "processes": ("loaders", _processes),
    "profile": ("profile", _profile),
    "indexing": ("indexing", _indexing),
    "planning": ("planning", _planning),
    "filtering": ("filtering", _filtering),
    "faults": ("faults", _faults),
}


def _headline_results(run: Run) -> list[Result]:
    """Return the rows of the loaders' table on the first kind of speech."""
    speech = next(iter(run["speech"]))
    return [r for r in run["results"] if (r["table"], r["speech"]) == ("loaders", speech)]


def _headline(run: Run) -> str:
    """Return the README's figures."""
    results, rows = _headline_results(run), []
    for result in results:
        peer = fastest_peer(result)
        ratio = f"{median_ratio(result, OURS, peer):.1f}× {peer}"
        rows.append([result["title"], speed_text(result, OURS), ratio])
    method = (
        "From files to the trainer's 80-bin features, with every process counted, on "
        f"{results[0]['speech']} speech and an {run['cpu']} (`{run['vector_path']}`). The peers "
        "are Lhotse, NVIDIA's DALI on the CPU, and PyAV "
        "([method and all rows](docs/performance.md))."
    )
    header = ["files", "audio seconds per CPU second", "times the fastest peer"]
    return f"{method}\n\n{table(header, rows)}"


def _chart(run: Run) -> str:
    """Return an SVG with a bar for each of the headline's rows."""
    results = _headline_results(run)
    speech = results[0]["speech"]
    ratios = [median_ratio(result, OURS, fastest_peer(result)) for result in results]
    left, top, step = 230, 44, 24
    unit, bottom = 440 / math.ceil(max(ratios)), top + step * len(results)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 {bottom + 10}" width="800" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{left}" y="24" font-weight="bold">'
        f"Times the fastest peer on {speech} speech. The line is the peer.</text>",
    ]
    for index, (result, ratio) in enumerate(zip(results, ratios, strict=True)):
        y, title = top + step * index, escape(result["title"])
        parts += [
            f'<text x="{left - 8}" y="{y + 13}" text-anchor="end">{title}</text>',
            f'<path d="M{left} {y + 8}h{ratio * unit:.1f}" stroke="#5b9bd5" stroke-width="16"/>',
            f'<text x="{left + max(ratio, 1) * unit + 6:.1f}" y="{y + 13}">'
            f"{ratio:.1f}× {fastest_peer(result)}</text>",
        ]
    parts.append(f'<path d="M{left + unit:.1f} {top - 4}V{bottom - 4}" stroke="black"/>')
    return "\n".join([*parts, "</svg>\n"])


def _rewrite(page: Path, written: dict[str, str]) -> None:
    text = page.read_text()
    for name, section in written.items():
        parts = re.split(f"<!-- /?{name} -->", text)
        if len(parts) != 3:
            raise SystemExit(f"{page} needs one <!-- {name} --> and one <!-- /{name} -->")
        text = f"{parts[0]}<!-- {name} -->\n{section}\n<!-- /{name} -->{parts[2]}"
    page.write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    results = parser.parse_args().results
    run = json.loads(results.read_text())
    written = sections(run)
    missing = sorted({source for name, (source, _) in _SECTIONS.items() if name not in written})
    if missing:
        raise SystemExit(
            f"{results} lacks {', '.join(missing)}. The page holds the figures of one run, "
            "so run the benchmark without naming rows."
        )
    _rewrite(_PAGE, written)
    _PAGE.with_suffix(".svg").write_text(_chart(run))
    _rewrite(_README, {"speed": _headline(run)})


if __name__ == "__main__":
    main()
