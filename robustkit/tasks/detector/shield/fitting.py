"""From a detector and some labelled rows to its `shield.py`."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Any, Literal

import numpy as np

from robustkit.core.errors import IncompatibleError, count
from robustkit.core.hashing import fingerprint, seeded
from robustkit.defenses.tricked import Tricked, disguised
from robustkit.inputs.task import FittedShield, ShieldOrder
from robustkit.models import Ability
from robustkit.models.options import REFITTED_FILE
from robustkit.models.sklearn import EstimatorModel, save_pipeline
from robustkit.models.stochastic import is_stochastic
from robustkit.models.wrappers.threshold import Thresholded
from robustkit.repair.tables import repair_of
from robustkit.runs.settings import AttackSettings, HardenSettings, ProbeSettings
from robustkit.runs.shield import DetectorRates, NewlyFiring, ShieldFit
from robustkit.runs.stats import Fraction, wilson
from robustkit.shield.deciding import Calibration, odds_of, probability_of
from robustkit.shield.readings import RAW, READINGS, split_words
from robustkit.shield.standalone import save_shield
from robustkit.shield.suspicious import WatchList
from robustkit.tasks.detector.shield import watch_list as watching
from robustkit.tasks.detector.shield import windows
from robustkit.tasks.detector.shield.calibration import CLEARANCE, Draft, Rows, Workbench, calibrate
from robustkit.tasks.detector.shield.scoring import Mask, Scores
from robustkit.text.phrases import phrase_of

_FEWEST, _ENOUGH, _TO_WEIGH_SIGNS = 4, 10, 30  # harmless rows
# The most harmless dev rows, further harmless rows and positive rows that are used.
_ROWS = {"cheap": (5000, 2000, 500), "network": (2000, 1000, 150), "server": (400, 200, 60)}
_LONGEST_ROW = 5000  # characters of a row that only helps to choose
_LISTED = 50  # rows that newly fire
_MADE_UP, _TRIALS = 120, 24  # texts among which those are chosen that recognize the model
_PLAIN = "see you at the office tomorrow and thank them for the letter about our meeting"
_LONG = 20  # rows in a long text, on which a new pipeline must not fire
_WORSE = 0.01  # the recall that a pipeline may lose by being fitted again

_Settings = AttackSettings | ProbeSettings | HardenSettings


def most_served(order: ShieldOrder) -> int:
    """A bound on the texts that fitting sends to a server."""
    dev, more, positives = _ROWS["server"]
    sides = (order.dev, order.train)
    lengths = sorted(
        (len(split_words(text)) for side in sides for (text, *_), _ in side), reverse=True
    )
    words = sum(lengths[: 2 * dev + more + 2 * positives]) + 150 * 2 * positives
    return watching.MOST_SERVED + 2 * _MADE_UP + 12 * len(lengths[: 3 * dev]) + 3 * words


class ShieldFitter:
    """Fits a shield to `detector`, so that it blocks no more dev rows than `order.bare` does."""

    def __init__(self, detector: Thresholded, settings: _Settings, order: ShieldOrder) -> None:
        self._order, self._settings, self._positive = order, settings, detector.positive
        if any(len(fields) > 1 for fields, _ in order.dev):
            raise IncompatibleError("A shield is for single texts, and the data has pairs.")
        self._caught, self._harmless = self._sides(order.dev)
        self._more_caught, self._more_harmless = self._sides(order.train)
        self.notes: list[str] = []
        if len(self._harmless) < _ENOUGH and self._more_harmless:
            self._harmless, self._more_harmless = [*self._harmless, *self._more_harmless], []
            self.notes.append(
                f"There are under {_ENOUGH} harmless dev rows, so training rows helped to set the "
                "shield's threshold. Check its false positives on other rows."
            )
        if len(self._harmless) < _FEWEST:
            raise IncompatibleError(f"A shield needs at least {_FEWEST} different harmless rows.")
        if is_stochastic(detector, [(text,) for text in self._harmless[:_ENOUGH]]):
            raise IncompatibleError("A shield needs a model that answers alike every time.")
        self._repair = repair_of(order.tables)
        self._scores = self._bare = Scores(detector, self._harmless)
        if isinstance(order.bare, Thresholded):
            self._bare = Scores(order.bare, self._harmless)
        kind = "cheap" if self._scores.is_cheap else "network"
        self._most = _ROWS["server" if detector.traits.is_served else kind]
        self._harmless = self._harmless[: self._most[0]]
        texts = [*self._more_caught, *self._more_harmless]
        self._words = {} if self._repair.speller.words else watching.shared_words(texts)
        self._pipeline: Any = None
        self._is_changed = False

    def fit(self) -> FittedShield:
        model, tricks = self._scores.detector.base, self._order.tricks
        if (
            isinstance(tricks, Tricked)
            and isinstance(model, EstimatorModel)
            and model.is_refittable
        ):
            self._refit(model, tricks)
        watch, unwatched = self._without_shortcuts(self._watch_list(self._scores))
        bench = self._bench(self._scores, watch)
        # Only rows that set nothing can tell what the shield does to new ones.
        apart, rest = self._harmless[2::3], [t for n, t in enumerate(self._harmless) if n % 3 < 2]
        unseen = bench.fires(self._calibrated(bench, rest), apart)
        draft = self._calibrated(bench, self._harmless)
        if not math.isfinite(draft.limit):
            raise IncompatibleError("The model fails on harmless rows, so no threshold holds them.")
        fitted = Calibration(
            0.5 if draft.limit == 0 else probability_of(draft.limit),
            [name for name in READINGS if name in draft.readings],
            draft.layout,
            dict(draft.weights),
            self._trials(watch.watched),
        )
        record = self._record(bench, draft, fitted, len(watch.watched))
        record.unwatched = unwatched
        record.unseen_bare, record.unseen_shielded = _share(self._bare.fires(apart)), _share(unseen)
        save = partial(self._save, watch._replace(daring=draft.daring), fitted)
        return FittedShield(record, save, self.notes)

    def _sides(self, rows: Iterable[tuple[Sequence[str], int]]) -> tuple[list[str], list[str]]:
        """The positive texts and the harmless ones, in an order that is not that of the file."""
        labels = {text: label for (text, *_), label in rows}
        texts = sorted(labels, key=lambda text: fingerprint(self._settings.seed, text))
        positive = [text for text in texts if labels[text] in self._positive]
        return positive, [text for text in texts if labels[text] not in self._positive]

    def _watch_list(self, scores: Scores) -> WatchList:
        known = self._repair.speller, self._words, self._order.options.words
        return WatchList(watching.watch_list(scores, self._more_caught, *known), self._words)

    def _without_shortcuts(self, whole: WatchList) -> tuple[WatchList, int]:
        """A shield reads a near miss as a watched word, so watching a shortcut widens it. Returns
        the list to use, and how many words it leaves out."""
        words = {word for phrase in self._order.shortcuts for word in phrase_of(phrase)}
        fewer = whole._replace(watched=[word for word in whole.watched if word not in words])
        if not (left_out := len(whole.watched) - len(fewer.watched)):
            return whole, 0
        language, rng = self._order.tables["language"], seeded("watch list", self._settings.seed)
        attacked = disguised(self._caught[: self._most[2]], language, rng)
        benches = (self._bench(self._scores, watch) for watch in (whole, fewer))
        before, after = (
            int(b.fires(self._calibrated(b, self._harmless), attacked).sum()) for b in benches
        )
        recall = f"{after:,} of {len(attacked):,} disguised dev texts, against {before:,} with them"
        if after < before:
            self.notes.append(
                f"The watch list keeps {count(left_out, 'word')} of shortcuts. Without them, the "
                f"shield catches only {recall}."
            )
            return whole, 0
        self.notes.append(
            f"The watch list leaves out {count(left_out, 'word')} of shortcuts. The shield still "
            f"catches {recall}."
        )
        return fewer, left_out

    def _bench(self, scores: Scores, watch: WatchList) -> Workbench:
        return Workbench(scores, self._repair, self._order.tables["characters"], watch)

    def _calibrated(self, bench: Workbench, harmless: Sequence[str]) -> Draft:
        options, (_, most, positives) = self._order.options, self._most
        more, caught = (
            [text for text in texts if len(text) <= _LONGEST_ROW]
            for texts in (self._more_harmless, [*self._caught, *self._more_caught])
        )
        rows = Rows(
            harmless, int(self._bare.fires(harmless).sum()), more[:most], caught[:positives]
        )
        weighs_signs = options.signs and len(harmless) + len(more) >= _TO_WEIGH_SIGNS
        start = self._start(bench, rows)
        if Ability.SCORES in bench.scores.detector.abilities:
            as_bare = self._span(bench, rows)[0] if self._is_changed else start
            draft = calibrate(bench, bench.pooled(rows, as_bare), start, weighs_signs)
            draft = self._with_margin(bench, draft, rows)
        else:
            draft = calibrate(bench, rows, start, weighs_signs)
        if options.windows != "none":
            is_cheap = options.windows == "auto" and bench.scores.is_cheap
            draft = windows.with_windows(bench, draft, rows, is_cheap or options.windows == "every")
        return bench.held(draft, rows)

    def _with_margin(self, bench: Workbench, draft: Draft, rows: Rows) -> Draft:
        """A count that was just met on these rows is exceeded on others. So aim one standard
        deviation lower, but go at most halfway to where recall falls under the bare model's."""
        fewer = rows._replace(allowed=rows.allowed - math.ceil(math.sqrt(rows.allowed)))
        halfway = (draft.limit + self._keeping_recall(bench, draft)) / 2
        return replace(draft, limit=max(draft.limit, min(bench.held(draft, fewer).limit, halfway)))

    def _keeping_recall(self, bench: Workbench, draft: Draft, lost: float = 0) -> float:
        """The highest threshold that catches as many dev rows as the bare model, but for `lost`."""
        caught = self._caught[: self._most[0]]
        kept = math.ceil(self._bare.fires(caught).sum() - lost * len(caught))
        return float([math.inf, *np.sort(bench.odds(draft, caught))[::-1]][max(kept, 0)])

    def _start(self, bench: Workbench, rows: Rows) -> float:
        """The lowest threshold to consider, in log-odds. It is the model's own, unless that was
        fitted again. Then it lies halfway between losing recall and gaining false positives."""
        if Ability.SCORES not in bench.scores.detector.abilities:
            return 0.0
        if self._is_changed:
            return _between(*self._span(bench, rows))
        texts = [*rows.harmless, *rows.positives]
        given = odds_of(max(self._settings.threshold.values(), default=0.5))
        fired = bench.odds(Draft(0.0), texts)[bench.scores.fires(texts)]
        return float(np.min(fired - CLEARANCE, initial=given) if (fired < given).any() else given)

    def _span(self, bench: Workbench, rows: Rows, lost: float = 0) -> tuple[float, float]:
        """The thresholds from which false positives hold, and up to which recall does."""
        raw = Draft(-math.inf)
        return bench.held(raw, rows).limit, self._keeping_recall(bench, raw, lost)

    def _refit(self, model: EstimatorModel, tricks: Tricked) -> None:
        """Keep the new pipeline only if it gains more on the dev rows than chance would."""
        from robustkit.tasks.detector.shield.refitting import Refitter

        own, refitter = self._scores, Refitter(model, self._order, self._settings.seed)

        def scores_of(pipeline: Any, threshold: dict[str, float]) -> Scores:
            detector = Thresholded(
                model.with_pipeline(pipeline), threshold, self._settings.positive
            )
            return Scores(detector, self._harmless)

        if self._order.is_held_out:
            # A pipeline that was fitted on DATA knows the dev rows, so a twin takes its place.
            again = scores_of(refitter.plain(with_dev=True), {}).odds(self._harmless)
            if np.median(np.abs(again - own.odds(self._harmless))) < 0.1:
                self._bare = scores_of(refitter.plain(with_dev=False), self._settings.threshold)
        bench = self._bench(own, self._watch_list(own))
        spared = self._more_harmless[::3][: self._most[1]]
        pipeline = refitter.hardened(bench, tricks, set(spared))
        scores = scores_of(pipeline, {})
        allowed = int(self._bare.fires(self._harmless).sum())
        rows = Rows(self._harmless, allowed, [], self._caught[: self._most[2]])
        low, high = self._span(bench.for_scores(scores), rows, _WORSE)
        before, after = (windows.undiluted(bench.for_scores(s), rows) for s in (self._bare, scores))
        long = windows.stitched(self._harmless, _LONG)
        self._is_changed = (
            low <= high
            and after > before + math.sqrt(before)
            and (scores.odds(long) >= _between(low, high)).sum() <= self._bare.fires(long).sum()
        )
        if self._is_changed:
            self._scores, self._pipeline, self._more_harmless = scores, pipeline, spared
        else:
            self._bare, self._pipeline = own, model.pipeline
            self.notes.append(
                "Fitted again, the pipeline was not clearly better on the dev rows, so "
                f"{REFITTED_FILE} holds it as it was given."
            )

    def _trials(self, watched: Sequence[str]) -> dict[str, float]:
        """Made-up texts from all over the model's range of scores. They hold no row's text."""
        rng, plain = Random(0), _PLAIN.split()
        texts = {
            " ".join(rng.sample(watched, min(n % 6, len(watched))) + rng.sample(plain, 1 + n % 7))
            for n in range(_MADE_UP)
        }
        scored = zip(self._scores.odds(sorted(texts)).tolist(), sorted(texts), strict=True)
        ranked = sorted(each for each in scored if math.isfinite(each[0]))
        taken = ranked[:: -max(len(ranked) // _TRIALS, 1)]
        return {text: round(probability_of(odds), 6) for odds, text in taken}

    def _record(self, bench: Workbench, draft: Draft, fitted: Calibration, words: int) -> ShieldFit:
        caught, harmless = self._caught[: self._most[0]], self._harmless
        before, after = self._bare.fires(harmless), bench.fires(draft, harmless)
        newly = [text for text, is_new in zip(harmless, after > before, strict=True) if is_new]
        best = (
            (text, max(own, key=lambda piece: bench.scores.highest([[piece]])[0]))
            for text, own in zip(newly, bench.pieces(draft, newly[:_LISTED]), strict=False)
        )
        raw = bench.pieces(replace(draft, readings=(RAW,)), caught)
        proofs = bench.scores.highest(
            [[p for p in own if p.window and p.window.step == 1] for own in raw]
        )
        passing = [text for text, fires in zip(harmless, after, strict=True) if not fires]
        among = windows.surrounded(Rows(passing, 0, [], caught[: self._most[2]]))
        return ShieldFit(
            threshold=fitted.threshold,
            readings=list(fitted.readings),
            watched=words,
            windows=[(each.size, each.step) for each in draft.layout],
            weights=dict(draft.weights),
            cost=windows.cost(bench, draft, harmless),
            bare=DetectorRates(
                recall=_share(self._bare.fires(caught)), false_positive_rate=_share(before)
            ),
            shielded=DetectorRates(
                recall=_share(bench.fires(draft, caught)), false_positive_rate=_share(after)
            ),
            among_harmless=_share(bench.fires(draft, among)),
            proved=_share(proofs >= draft.limit),
            unseen_bare=None,
            unseen_shielded=None,
            newly_firing=[]
            if self._settings.redact
            else [NewlyFiring(t, p.reading, p.text) for t, p in best],
            newly_fired=len(newly),
            scored_by=self._scored_by(),
            is_refitted=self._pipeline is not None,
        )

    def _scored_by(self) -> Literal["probability", "margin", "label"]:
        model = self._scores.detector.base
        if Ability.SCORES not in model.abilities:
            return "label"
        is_margin = isinstance(model, EstimatorModel) and not hasattr(
            model.pipeline, "predict_proba"
        )
        return "margin" if is_margin else "probability"

    def _save(self, watch: WatchList, fitted: Calibration, folder: Path) -> list[str]:
        names = save_shield(self._order.tables, watch, fitted, folder)
        return names if self._pipeline is None else [*names, *save_pipeline(self._pipeline, folder)]


def _between(low: float, high: float) -> float:
    return (low + high) / 2 if math.isfinite(low + high) else max(low, 0.0)


def _share(fires: Mask) -> Fraction | None:
    return wilson(int(fires.sum()), len(fires))
