"""The `attack` verb."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from robustkit.api import options as opt
from robustkit.api.attack.distributed import Work, gather_rows, run_worker
from robustkit.api.attack.gate_checks import check_gates
from robustkit.api.attack.plan import AttackPlan, plan_attack
from robustkit.api.attack.resume import changes_since, own_folder, rows_done
from robustkit.api.inputs import batch_size, data_source
from robustkit.api.results import AttackResult, Interrupted
from robustkit.attacks.engine.runner import AttackRunner
from robustkit.attacks.engine.scheduler import Scheduler
from robustkit.attacks.engine.victim import StochasticModelDetected, Victim
from robustkit.core.distributed import process_group
from robustkit.core.progress import Progress, announce, log_progress
from robustkit.data.dataset import DataSource, Row
from robustkit.runs.attack.baseline import compare
from robustkit.runs.attack.records import AttackRow, Outcome, PrecisionInfo
from robustkit.runs.attack.summary import ATTACK, AttackFolder
from robustkit.runs.folder import Recorder
from robustkit.runs.resume import adopt, resumes


def attack(
    model: Any,
    data: DataSource | None = None,
    *,
    text: str | Sequence[str] | None = None,
    out: opt.PathLike | None = None,
    fresh: bool = False,
    config: opt.PathLike | None = None,
    progress: bool = True,
    **options: Any,
) -> AttackResult:
    """Attack a classifier on each row of the data, and save the run. The same call resumes it.

    Args:
        model: A hub name, a folder, `"file.py:name"`, a function from a list of texts to scores,
            a `(model, tokenizer)` pair, a pipeline, or a `robustkit.models.Model`.
        data: A CSV, TSV, JSON Lines or text file; a DataFrame; or a list of strings, of dicts, or
            of `(text, label)` tuples.
        text: One text, or the two of a pair, in place of `data`.
        out: The run folder. The default, under `./runs`, follows from the other arguments.
        fresh: Discard the run that the folder holds.
        config: A TOML file of options, which those given here override.
        progress: Show progress on stderr.
        **options: The command line's options, with underscores: `threat="typo"`,
            `limit=200`, `no_judge=True`. `attack` also takes `robustkit.attacks.Recipe`s, and
            `threat` a `Threat`. A missed gate raises nothing: read `summary.passed`.

    Raises:
        InputError: Before anything is written, for input that cannot be used.
    """
    options = opt.gather(config, options | {"out": out})
    out = options.pop("out", None)
    announce("Reading the data and loading the model…", shown=progress)
    plan = plan_attack(model, data_source(data, text), options)
    return run_attack(plan, own_folder(out, plan.run, plan, ATTACK), fresh, progress)


def run_attack(
    plan: AttackPlan, path: Path, fresh: bool, progress: bool, in_audit: bool = False
) -> AttackResult:
    """An audit has already decided that the saved rows of its parts stand."""
    if not process_group().is_main_process:
        run_worker(process_group(), plan, lambda: _work(plan))
    folder = AttackFolder(path, ATTACK)
    baseline = check_gates(plan.run, plan.rows, folder)
    with folder.claim():
        done = {}
        if folder.holds_run and not fresh:
            saved, changes = folder.header(), changes_since(folder, plan.run, plan)
            if in_audit:
                adopt(path, saved, plan.run, changes)
            fresh = not (in_audit or resumes(path, saved, plan.run, changes, progress))
            if not fresh:
                done, plan.run.arithmetic = rows_done(folder), saved.arithmetic
        try:
            with folder.recording(plan.run, fresh) as recorder:
                _complete(plan, done, recorder, progress)
                if baseline:
                    plan.run.comparison = compare(baseline, plan.run, folder.rows())
        except KeyboardInterrupt:
            raise Interrupted(AttackResult(folder.path)) from None
    return AttackResult(folder.path)


def _complete(
    plan: AttackPlan, done: dict[int, Outcome], recorder: Recorder, progress: bool
) -> None:
    left = [row for row in plan.rows if row.index not in done]
    if not left:
        log_progress("Every row was done before. --fresh attacks them again.", progress)
        return
    flipped = sum(outcome.flipped for outcome in done.values())
    try:
        with Progress(len(plan.rows), len(done), "rows", shown=progress) as bar:
            _run(plan, left, recorder, bar, flipped)
    except StochasticModelDetected:
        announce("The model answers at random, so the rows start again, by draws.", shown=progress)
        process_group().continue_alone()
        recorder.discard()
        plan.run.model.random = True
        _complete(plan, {}, recorder, progress)


def _run(
    plan: AttackPlan, rows: list[Row], recorder: Recorder, bar: Progress, flipped: int
) -> None:
    def count(row: AttackRow) -> None:
        nonlocal flipped
        flipped += row.outcome.flipped
        bar.advance(note=f"{flipped:,} flipped")

    work = _work(plan, bar.pulse, count)
    recorder.save("running")
    with _seldom_collecting():
        for line in gather_rows(process_group(), plan.run, rows, work, count):
            recorder.append(line)


@contextmanager
def _seldom_collecting() -> Iterator[None]:
    """A search keeps many small objects and few cycles, which Python would scan again and again."""
    usual = gc.get_threshold()
    gc.set_threshold(50_000, 3, 3)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _work(
    plan: AttackPlan,
    on_batch: Callable[[], None] = lambda: None,
    on_finish: Callable[[AttackRow], None] = lambda line: None,
) -> Work:
    run = plan.run
    engine = AttackRunner(
        plan.model,
        _choose_victim(plan),
        plan.recipes,
        plan.limits,
        plan.classes,
        plan.target,
        run.settings.seed,
        plan.language,
        plan.judge,
        [plan.model.classes.index(name) for name in run.positive],
    )
    scheduler = Scheduler(batch_size(run.settings, plan.model), on_batch)
    return lambda rows: scheduler.run(map(engine.attack, rows), on_finish)


def _choose_victim(plan: AttackPlan) -> Victim:
    """Pick the search's arithmetic and put it on record. A resumed run keeps its own if it can."""
    model, earlier = plan.model, plan.run.arithmetic
    if plan.run.model.random:
        own = model.traits.precision
        plan.run.arithmetic = PrecisionInfo(search=own, verdicts=own, device=model.device)
        return Victim.stochastic(model)
    prefer = earlier.search if earlier else None
    scorer = model.scorer(plan.run.settings.precision, plan.samples, prefer)
    note = earlier.note if earlier else scorer.note
    if earlier and earlier.search != scorer.name:
        note = f"Earlier rows were searched in {earlier.search}, which does not run here."
    plan.run.arithmetic = PrecisionInfo(
        search=scorer.name, verdicts=model.traits.precision, device=model.device, note=note
    )
    # A float32 pass is either right or far off, which a few texts show.
    return Victim.of(model, scorer, full=lambda: model.scorer("full", plan.samples[:4]))
