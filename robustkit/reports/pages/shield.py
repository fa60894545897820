"""What a fitted shield keeps, costs and gives up."""

from robustkit.core.errors import count
from robustkit.reports.blocks import Paragraph, Section, TableBlock, section
from robustkit.reports.marks import spelled
from robustkit.reports.pages.messages import with_counts
from robustkit.runs.shield import ShieldFit

_SHOWN = 200  # characters of a row


def findings(fit: ShieldFit | None) -> list[Paragraph]:
    if fit is None:
        return []
    return [Paragraph(" ".join(filter(None, each))) for each in (_cost(fit), _layout(fit))]


def _cost(fit: ShieldFit) -> list[str]:
    newly = count(fit.newly_fired, "harmless row")
    return [
        f"On the harmless rows that set its threshold, the shield fires on "
        f"{with_counts(fit.shielded.false_positive_rate)}, and the bare model on "
        f"{with_counts(fit.bare.false_positive_rate)}.",
        f"Fitted without a third of them, it fires on {with_counts(fit.unseen_shielded)} of that "
        f"third, and the bare model on {with_counts(fit.unseen_bare)}.",
        f"The report lists the {newly} that only the shield blocks." if fit.newly_firing else "",
        f"Only the shield blocks {newly}." if fit.newly_fired and not fit.newly_firing else "",
        f"The model reads {fit.cost:.1f} times as many words.",
    ]


def _layout(fit: ShieldFit) -> list[str]:
    sizes = ", ".join(str(size) for size, _ in fit.windows)
    if not fit.windows:
        windows = "It has no windows, so harmless text around a message can dilute it."
    elif fit.has_proofs:
        windows = (
            f"It scores every run of {sizes} words, which proves that {with_counts(fit.proved)} "
            "of the positive rows fire whatever stands before and after them."
        )
    else:
        windows = (
            f"To keep the cost low, a window of {sizes} words starts only every "
            f"{fit.windows[0][1]} words. Among harmless text, {with_counts(fit.among_harmless)} "
            "of the positive rows fire, but that is no proof, and an evader can choose where the "
            "windows cut. --set shield.windows=every gives proofs, at several times the cost."
        )
    left_out = [
        name for name in ("repaired", "decoded", "suspicious", "bold") if name not in fit.readings
    ]
    lacks = f"It leaves out the {' and '.join(left_out)} reading, for too many false positives."
    return [windows, lacks if left_out else ""]


def details(fit: ShieldFit | None) -> list[Section]:
    if fit is None:
        return []
    weights = ", ".join(f"{kind} {odds:+g}" for kind, odds in fit.weights.items())
    kept = [
        ("Threshold", f"{fit.threshold:.6g}"),
        ("Readings", ", ".join(fit.readings)),
        ("Watch list", count(fit.watched, "word")),
        ("Log-odds for each disguised word", weights or "none"),
    ]
    rows = [
        (spelled(text[:_SHOWN]), reading, "" if passage == text else spelled(passage[:_SHOWN]))
        for text, reading, passage in fit.newly_firing
    ]
    return [
        *section("The shield", TableBlock([], kept)),
        *section("Harmless rows that newly fire", TableBlock(["Row", "Reading", "Read as"], rows)),
    ]
