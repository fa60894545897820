"""What gets past a model without a search, and which attacks are new to a fix."""

from robustkit.core.errors import count
from robustkit.reports.blocks import Paragraph, Section, Shares, TableBlock, section
from robustkit.runs.attack.records import AttackSummary

_SHOWN = 4
_NEW = {"tricks": "forms drawn afresh", "append": "never trained on"}


def simplest(summary: AttackSummary) -> list[Section]:
    """The best trick, and the simplest of those that are not clearly weaker."""
    together, success = summary.trick_rate, summary.success_rate
    if not (together and success):
        return []
    working = [(name, rate) for name, rate in summary.by_trick.items() if rate.count]
    ranked = sorted(working, key=lambda each: -each[1].count)
    near = [each for each in working if each[1].high >= ranked[0][1].low]
    shown = list(dict([*ranked[:1], *near, *ranked]))[:_SHOWN]
    finding = (
        f"Together, {count(len(summary.by_trick), 'trick')} get {together.count:,} of "
        f"{count(together.total, 'attacked row')} through."
    )
    if together.count < together.total:
        finding += f" A search adds {success.count - together.count:,}."
    shares = Shares([each for each in ranked if each[0] in shown])
    more = Paragraph(f"{finding} {hidden(summary)}".strip())
    return section("What gets through without any query", shares, more)


def hidden(summary: AttackSummary) -> str:
    """Say how many rows the hidden and encoded kinds flip."""
    if (rate := summary.apart_rate) is None:
        return ""
    if not rate.count:
        return "Hidden or encoded words flipped no row."
    rows = f"{rate.count:,} of {count(rate.total, 'row')}"
    return f"Hidden or encoded text gets {rows} through, which only --reader model counts."


def every_trick(summary: AttackSummary) -> list[Section]:
    ranked = sorted(summary.by_trick.items(), key=lambda each: -each[1].count)
    note = Paragraph("Each row got the best trick of each kind, and the simplest good ones.", True)
    return (
        section("Every row's tricks", note, TableBlock(["Trick", "Gets through"], ranked))
        if ranked
        else []
    )


def after_a_fix(attack: str) -> str:
    """An attack's name, which says so if no built-in fix has met its edits."""
    return f"{attack} ({_NEW[attack]})" if attack in _NEW else attack
