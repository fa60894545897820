"""Drawing plot panels. Series differ in line style or marker as well as in colour."""

import io
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any, TypeVar

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from robustkit.core.files import drafting
from robustkit.reports.marks import spelled
from robustkit.runs.probe import (
    Curve,
    HeadMap,
    Histogram,
    Intervals,
    Lines,
    Panel,
    Scatter,
    Tradeoff,
    Violins,
    WordBars,
)

T = TypeVar("T")

# Okabe & Ito's palette, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
_LINES, _HATCHES = ("-", "--", ":", "-."), ("", "////", "....", "xxxx")
_STYLE: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
_INK = "#010101"
_INKED = ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color")
_ON_A_PAGE = {"svg.fonttype": "none", **dict.fromkeys(_INKED, _INK)}
_ACROSS, _BINS, _PEAK_BINS = 3, 20, 4
_NAME = 30  # characters of a model's name in a legend
_LABELLED_ROWS = 16  # with more, a value would cover the row above


def save_plot(panels: Sequence[Panel], path: Path) -> None:
    """Draw the panels in a grid, and save them as one PNG file."""
    rows = -(-len(panels) // _ACROSS)
    columns = -(-len(panels) // rows)
    with _styled({}), drafting(path) as draft:
        figure = Figure((1 + 4.4 * columns, 4 * rows), dpi=130, layout="constrained")
        for number, panel in enumerate(panels, 1):
            _draw(figure.add_subplot(rows, columns, number, title=_label(panel.title)), panel)
        figure.savefig(draft, format="png")


def as_svg(panel: Panel) -> str:
    """Draw a panel as an inline SVG, without its title, in the page's text colour and font."""
    drawn = io.StringIO()
    with _styled(_ON_A_PAGE | {"svg.hashsalt": repr(panel)[:2000]}):
        size = {Lines: (4.6, 2.9), Tradeoff: (4.6, 3.6), Scatter: (5.4, 4.6)}.get(
            type(panel), (5, 4)
        )
        figure = Figure(size, layout="constrained")
        _draw(figure.add_subplot(), panel)
        unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(drawn, format="svg", transparent=True, metadata=unsigned)
    svg = "<svg" + drawn.getvalue().partition("<svg")[2]
    svg = re.sub(r"<style.*?</style>", "", svg, flags=re.S)
    return re.sub(r' style="[^"]*"(?=[^<>]*>)', lambda m: m[0].replace(_INK, "currentColor"), svg)


@contextmanager
def _styled(more: dict[str, Any]) -> Iterator[None]:
    with mpl.rc_context(_STYLE | more), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a class name in another script
        yield


def _draw(axes: Axes, panel: Panel) -> None:
    _DRAW[type(panel)](axes, panel)


def _label(name: str) -> str:
    return spelled(name[:50])


def _pooled(by_class: dict[str, list[T]]) -> dict[str, list[T]]:
    """With more classes than colours, draw them as one."""
    if len(by_class) <= len(_COLOURS):
        return by_class
    return {f"all {len(by_class):,} classes": [v for each in by_class.values() for v in each]}


def _histogram(axes: Axes, panel: Histogram) -> None:
    drawn = []
    by_class = _pooled(panel.values)
    for values, colour, line in zip(by_class.values(), cycle(_COLOURS), cycle(_LINES)):
        counts, edges = np.histogram(np.clip(values, *panel.span), _BINS, panel.span)
        heights = counts / max(len(values), 1)
        axes.stairs(heights, edges, fill=True, color=colour, alpha=0.15)
        drawn.append(axes.stairs(heights, edges, color=colour, linestyle=line, linewidth=1.5))
    axes.legend(drawn, map(_label, by_class), frameon=False, title="Predicted class")
    axes.locator_params("x", nbins=5)
    axes.set(xlabel=panel.axis, ylabel="Share of the class's rows")


def _violins(axes: Axes, panel: Violins) -> None:
    by_class = _pooled(panel.rows)
    height, keys = 0.9 / max(len(by_class), 1), []
    styles = zip(by_class.values(), cycle(_COLOURS), cycle(_HATCHES))
    for number, (rows, colour, hatch) in enumerate(styles):
        keys.append(Patch(facecolor=colour, edgecolor=_INK, hatch=hatch, alpha=0.6))
        for band in range(_PEAK_BINS):
            values = [v for peak, v in rows if min(int(peak * _PEAK_BINS), _PEAK_BINS - 1) == band]
            at = band - 0.45 + (number + 0.5) * height
            if len(set(values)) > 2:
                drawn = axes.violinplot(
                    values, [at], orientation="horizontal", widths=height, showextrema=False
                )
                mpl.artist.setp(
                    drawn["bodies"], facecolor=colour, edgecolor=_INK, hatch=hatch, alpha=0.6
                )
            if values:
                axes.plot(np.median(values), at, "|", color=_INK, markersize=9)
                place = axes.get_yaxis_transform()
                axes.text(1.01, at, f"{len(values):,}", transform=place, va="center", size=8)
    bands = [f"{b / _PEAK_BINS:.2f} to {(b + 1) / _PEAK_BINS:.2f}" for b in range(_PEAK_BINS)]
    axes.set_yticks(range(_PEAK_BINS), bands)
    axes.set(xlim=panel.span, ylim=(-0.6, _PEAK_BINS), ylabel="Largest attention weight")
    axes.set_xlabel(f"{panel.axis}; rows at the right")
    axes.legend(keys, map(_label, by_class), frameon=False, ncols=4, loc="upper center")


def _intervals(axes: Axes, panel: Intervals) -> None:
    for row, (name, found) in enumerate(panel.estimates.items()):
        if found is not None:
            if found.low is not None and found.high is not None:
                axes.hlines(row, found.low, found.high, color=_COLOURS[0])
            axes.plot(found.value, row, "o", color=_COLOURS[0])
            above: Any = {"xytext": (0, 6), "textcoords": "offset points", "ha": "center"}
            if len(panel.estimates) <= _LABELLED_ROWS:
                axes.annotate(f"{found.value:.3f}", (found.value, row), size=8, **above)
            if name == panel.baseline:
                axes.axvline(found.value, color="grey", linestyle=":", zorder=0)
    axes.set_yticks(range(len(panel.estimates)), map(_label, panel.estimates))
    axes.set(xlabel=f"{panel.axis}, with 95% intervals", ylim=(len(panel.estimates) - 0.5, -0.7))


def _curve(axes: Axes, panel: Curve) -> None:
    x, y = np.reshape(list(panel.line.values()), (-1, 2)).T
    axes.plot(x, y, "o-", color=_COLOURS[0], label=panel.name)
    leader: Any = {"arrowstyle": "-", "color": "silver", "linewidth": 0.5}
    style: Any = {"ha": "center", "va": "top", "rotation": 90 if len(x) > 7 else 0, "zorder": 1}
    # Points crowd together at both ends of the line, so their labels stand in a row above it.
    for place, (name, point) in enumerate(sorted(panel.line.items(), key=lambda item: item[1])):
        above = ((place + 0.5) / len(x), 1)
        axes.annotate(name, point, above, "data", "axes fraction", leader, size=8, **style)
    for (name, points), colour, marker in zip(
        panel.markers.items(), _COLOURS[1:], "^sP", strict=False
    ):
        axes.scatter(*np.reshape(points, (-1, 2)).T, color=colour, marker=marker, label=name)
    axes.margins(0.1, 0.2)
    axes.set(xlabel=panel.axes[0], ylabel=panel.axes[1], ylim=(0, None))
    below: Any = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.14), "columnspacing": 0.8}
    axes.legend(frameon=False, fontsize=8, ncols=4, handletextpad=0.3, **below)


def _head_map(axes: Axes, panel: HeadMap) -> None:
    """Draw the heat map, with each value written in its cell in percentage points."""
    values = 100 * np.array(panel.values)
    (layers, heads), most = values.shape, max(abs(values).max(), 100 * panel.most, 1e-6)
    scale: dict[str, Any] = (
        {"cmap": "RdBu", "vmin": -most} if panel.signed else {"cmap": "Blues", "vmin": 0}
    )
    drawn = axes.imshow(values, vmax=most, aspect="auto", **scale)
    axes.figure.colorbar(drawn, label=f"{panel.axis}, in points")
    size = min(8, 110 / max(layers, heads))
    for (layer, head), value in np.ndenumerate(values):
        colour = "white" if abs(value) > 0.6 * most else "black"
        axes.text(head, layer, f"{round(value)}", color=colour, ha="center", va="center", size=size)
    axes.set_xticks(range(heads), map(str, range(1, heads + 1)), size=8)
    axes.set_yticks(range(layers), map(str, range(1, layers + 1)), size=8)
    axes.set(xlabel="Head", ylabel="Layer")


def _word_bars(axes: Axes, panel: WordBars) -> None:
    roles = {word: role for role, words in panel.roles.items() for word in words}
    names = [f"{w} ({roles[i]})" if i in roles else w for i, w in enumerate(panel.words)]
    for strongest, label in ((True, "the word's largest weight"), (False, "another is larger")):
        rows = [row for row, own in enumerate(panel.strongest) if own == strongest]
        fill = _COLOURS[0] if strongest else "none"
        widths = [panel.weights[row] for row in rows]
        if rows:
            axes.barh(rows, widths, color=fill, edgecolor=_COLOURS[0], label=label)
    axes.set_yticks(range(len(names)), map(_label, names), size=min(10, 200 / len(names)))
    axes.set(xlabel=panel.axis, xlim=(0, None), ylim=(len(names) + 1, -1))
    axes.legend(frameon=False, fontsize=7, ncols=2, loc="lower center")


def _lines(axes: Axes, panel: Lines) -> None:
    drawn = []
    dots: dict[str, Any] = {"marker": "o", "ms": 4, "clip_on": False}
    for (x, y, band), colour, line in zip(panel.series.values(), cycle(_COLOURS), cycle(_LINES)):
        style = "steps-post" if panel.shares else "default"
        drawn += axes.plot(x, y, color=colour, linestyle=line, drawstyle=style, **dots)
        if band:
            low, high = zip(*band, strict=True)
            axes.fill_between(x, low, high, step="post", color=colour, alpha=0.2, linewidth=0)
    axes.set(xlabel=panel.axes[0], ylabel=panel.axes[1], ylim=(0, 1.03 if panel.shares else None))
    if panel.logarithmic:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.minorticks_off()
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if panel.shares:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    if len(drawn) > 1:
        axes.legend(drawn, map(_label, panel.series), frameon=False)


def _tradeoff(axes: Axes, panel: Tradeoff) -> None:
    """Past its first step the axis is logarithmic, since only low rates are of use."""
    x = [0, *panel.false_positives, 1]
    axes.step(
        x, [0, *panel.recall, 1], where="post", color=_COLOURS[0], label="Recall without edits"
    )
    marker: dict[str, Any] = {"color": _COLOURS[5], "clip_on": False, "zorder": 3}
    axes.plot(*panel.attacked, "D", label="Robust recall at the attacked threshold", **marker)
    first = 10 ** np.floor(np.log10(min(rate for rate in x if rate) * 1.001))
    axes.set_xscale("symlog", linthresh=first, linscale=0.5)
    axes.minorticks_off()
    axes.set(xlabel="False positive rate", ylabel="Share caught")
    axes.set(xlim=(-first / 15, 1), ylim=(-0.02, 1.03))
    axes.xaxis.set_major_formatter(lambda rate, _: f"{100 * rate:g}%")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False, fontsize=9, loc="upper center", bbox_to_anchor=(0.5, -0.22))


def _scatter(axes: Axes, panel: Scatter) -> None:
    drawn = []
    for (x, y), colour, marker in zip(panel.points.values(), cycle(_COLOURS), cycle("osD^vPX")):
        axes.hlines(y.value, x.low or 0, x.high or 0, color=colour, alpha=0.5)
        axes.vlines(x.value, y.low or 0, y.high or 0, color=colour, alpha=0.5)
        drawn += axes.plot(x.value, y.value, marker, color=colour, markersize=7)
    axes.set(xlabel=_label(panel.axes[0]), ylabel=_label(panel.axes[1]))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")
    below: Any = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.17), "handletextpad": 0.2}
    # Paths differ at their ends, and two long ones side by side would leave the plot no room.
    names = [name if len(name) <= _NAME else f"…{name[1 - _NAME :]}" for name in panel.points]
    axes.legend(drawn, map(_label, names), frameon=False, fontsize=9, ncols=2, **below)


_DRAW: dict[type, Callable[[Axes, Any], None]] = {
    Curve: _curve,
    HeadMap: _head_map,
    Histogram: _histogram,
    Intervals: _intervals,
    Lines: _lines,
    Scatter: _scatter,
    Tradeoff: _tradeoff,
    Violins: _violins,
    WordBars: _word_bars,
}
