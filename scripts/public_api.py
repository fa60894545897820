"""The Python names that the manual promises, by section of `docs/reference.md`.

Each entry maps the dotted path of a function or a class to the members that are promised. A path
of a package's `__all__` may be imported. Any other belongs to an object that users only receive.
"""

VERBS = (
    "attack audit compare report verify export judge explain probe train harden certify demo load"
)

SECTIONS: dict[str, dict[str, str]] = {
    "Verbs": {f"robustkit.{verb}": "" for verb in VERBS.split()},
    "Results": {
        "robustkit.api.results.Result": "folder run summary rows to_pandas",
        "robustkit.AttackResult": "successes to_pandas",
        "robustkit.AuditResult": "parts report",
        "robustkit.CompareResult": "report to_pandas",
        "robustkit.ProbeResult": "plot",
        "robustkit.TrainResult": "",
        "robustkit.HardenResult": "",
        "robustkit.CertifyResult": "",
        "robustkit.runs.attack.records.AttackSummary": "passed",
        "robustkit.runs.attack.records.Verification": "passed rate",
        "robustkit.api.judge.Judgements": "rows",
        "robustkit.runs.stats.Fraction": "value low high",
        "robustkit.runs.stats.Estimate": "value low high",
        "robustkit.InputError": "",
        "robustkit.RobustkitError": "",
        "robustkit.StoppedEarly": "",
    },
    "Texts": {
        "robustkit.text.Text": "fields words",
        "robustkit.text.words.Word": "field start end text",
        "robustkit.text.Edit": "field start end old new kind of",
        "robustkit.text.Variant": "text edits fields size edit without",
    },
    "Models": {
        "robustkit.models.load_model": "",
        "robustkit.models.Ability": "LABELS SCORES GRADIENTS HIDDEN_STATES ATTENTION TRAINING",
        "robustkit.models.Model": (
            "name classes abilities require prepare predict logits probabilities gradients "
            "embedded word_embeddings head hidden_states attention pooling focus training visible "
            "fingerprint"
        ),
        "robustkit.models.TokenValues": "spans values",
    },
    "Attacks": {
        "robustkit.attacks.Recipe": "name space search constraints cap budget",
        "robustkit.attacks.Threat": "name space constraints cap",
        "robustkit.attacks.Kind": "name meaning forms change reader repaired",
        "robustkit.attacks.Cap": "rate words least",
        "robustkit.attacks.WordSpace": "kind swaps prepare replacements",
        "robustkit.attacks.Constraint": "prepare protects permits allows",
        "robustkit.attacks.Search": "needs prepare run",
        "robustkit.attacks.FittedSearch": "rows value fit apply",
        "robustkit.attacks.searches.fitted.Fitting": "texts field max_added score",
        "robustkit.attacks.Referee": "text start candidates max_edits rng left score",
        "robustkit.attacks.engine.confirmation.Scored": "variant value flipped outputs",
        "robustkit.attacks.parts.Resources": "model language require_language",
        "robustkit.attacks.textattack_wrapper": "",
    },
    "Probes": {
        "robustkit.probes.RowProbe": "name line needs measure conclude",
        "robustkit.probes.ProbeRow": "original label prediction probability",
        "robustkit.probes.Findings": "figures verdict",
        "robustkit.probes.mean": "",
        "robustkit.probes.inputs.Subject": "model",
        "robustkit.probes.inputs.Case": "text words probabilities predicted",
    },
    "Parts of an audit": {
        "robustkit.auditing.AttackPart": "name threat attack",
        "robustkit.auditing.ProbePart": "name most",
    },
    "Defenses": {
        "robustkit.defenses.Data": "name prepare more",
        "robustkit.defenses.Step": "name prepare step",
        "robustkit.defenses.Kit": "model material threat seed",
        "robustkit.training.splits.Splits": "classes train dev",
        "robustkit.training.splits.Example": "fields label",
        "robustkit.training.task.TrainingTask": "model loss inputs logits errors total",
    },
}


def is_importable(path: str) -> bool:
    """Whether users may import it by this path, from `robustkit` or from one of its packages."""
    return path.count(".") <= 2


def shown_name(path: str) -> str:
    """The path, or the class name alone where the path is not promised."""
    return path if is_importable(path) else path.rpartition(".")[2]
