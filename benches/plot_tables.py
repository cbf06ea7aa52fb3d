#!/usr/bin/env python3
"""Draws the tables of docs/performance.md, so that each figure is written once.

An image that follows a table, as `![title: column, column](plots/NAME.svg)`, is drawn from it: a
group of bars for each row, with a bar for each column named. A cell's first number is its value,
and one marked > is hatched.

It needs: pip install matplotlib
"""

import re
from pathlib import Path

import matplotlib.pyplot as plt

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
FIGURE = re.compile(r"((?:^\|.*\n)+)\n!\[(.*?): (.*)\]\((.*)\)", re.MULTILINE)
NUMBER = re.compile(r"\d[\d,]*(\.\d+)?")
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7"]


def cells(line: str) -> list[str]:
    return [re.sub(r"[`*]", "", cell).strip() for cell in line.strip("|").split("|")]


def value(cell: str) -> float:
    found = NUMBER.search(cell)
    return float(found[0].replace(",", "")) if found else float("nan")


def draw(table: str, title: str, columns: list[str], path: Path) -> None:
    header, _, *rows = map(cells, table.splitlines())
    height = 0.8 / len(columns)
    size = (8, 1.3 + len(rows) * (0.12 + 0.16 * len(columns)))
    figure, axes = plt.subplots(figsize=size, layout="constrained")
    for index, column in enumerate(columns):
        texts = [row[header.index(column)] for row in rows]
        places = [at + (index + 0.5) * height - 0.4 for at in range(len(rows))]
        hatches = ["///" if text.startswith(">") else "" for text in texts]
        style = {"color": COLOURS[index], "edgecolor": "white", "hatch": hatches}
        bars = axes.barh(places, [value(text) for text in texts], height, label=column, **style)
        axes.bar_label(bars, texts, padding=3, fontsize=8)
    values = [bar.get_width() for bar in axes.patches if bar.get_width() > 0]
    if max(values) > 20 * min(values):
        axes.set_xscale("log")
        axes.set_xlim(min(values) / 2, 3 * max(values))
    else:
        axes.set_xlim(0, 1.15 * max(values))
    axes.set_yticks(range(len(rows)), [row[0] for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_xlabel(title)
    axes.spines[["top", "right"]].set_visible(False)
    if len(columns) > 1:
        figure.legend(loc="outside upper center", ncols=len(columns), frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "gradwell"})
    for table, title, columns, name in FIGURE.findall(PAGE.read_text()):
        draw(table, title, columns.split(", "), PAGE.parent / name)


if __name__ == "__main__":
    main()
