"""The inputs, architectures, training schedules and decoding thresholds of the packaged model."""

from collections.abc import Collection

from msaf_scluster import InputError
from msaf_scluster.fine_tuning.examples import OUTPUTS
from msaf_scluster.fine_tuning.optimization import Schedule
from msaf_scluster.segmentation.neural.features import FEATURE_GROUPS
from msaf_scluster.segmentation.neural.model import (
    GATED_LINK_ATTENTION,
    LINK_ATTENTION,
    RUNNING_MEANS,
    Architecture,
    FeatureGroup,
    FormPrior,
    Model,
    Network,
)

LINK_INPUTS = ("link.match", "link.foreground")
# No network takes features of the weighted graph, so that the examples do not depend on the link network.
INPUTS = {
    "links": LINK_INPUTS,
    "beats": (
        *(f"beat.{name}" for name in ("change", "time", "repetition", "lag", "tonal")),
        *(f"beat.{name}" for name in ("texture", "recurrence", "voice")),
        *LINK_INPUTS,
    ),
    "pairs": ("pair.alignment", "pair.contrast", "pair.role", "pair.voice"),
    "functions": ("function.networks", "function.order", "function.context"),
    "piece": ("piece.regularity", "piece.sound"),
    "joins": ("join.crossing", "join.change", "join.crossfade"),
}
ARCHITECTURES = {
    "links": Architecture(24),
    "beats": Architecture(
        40,
        (
            *(1, 2, LINK_ATTENTION),
            *(4, 8, 16, GATED_LINK_ATTENTION),
            *(1, 3, RUNNING_MEANS),
            *(8, 16, 32, GATED_LINK_ATTENTION, RUNNING_MEANS, 2),
        ),
    ),
    "pairs": Architecture(32, (1, 1, 2)),
    "functions": Architecture(0),
    "piece": Architecture(16),
    "joins": Architecture(32),
}
SCHEDULES = {
    "links": Schedule(2, batch_size=8, learning_rate=1e-2, weight_decay=0.05),
    "beats": Schedule(
        1.75, batch_size=4, learning_rate=5e-3, weight_decay=0.1, dropout=0.1, group_dropout=0.06, use_muon=True
    ),
    "pairs": Schedule(2, batch_size=16, learning_rate=5e-3, weight_decay=0.1, dropout=0.2, use_muon=True),
    "functions": Schedule(15, batch_size=32, learning_rate=0.02, weight_decay=0.05),
    "piece": Schedule(10, batch_size=128, learning_rate=0.03, weight_decay=0.1),
    "joins": Schedule(30, batch_size=4, learning_rate=1e-2, weight_decay=0.02),
}
ENSEMBLE_KINDS = ("beats", "pairs", "functions", "piece")  # The networks with one member for each fold.
THRESHOLDS = {
    "section": 0.42,  # An F-measure peaks where the threshold is about half of it.
    "phrase": 0.32,
    "same_type": 0.45,  # The affinity at which two sections get one label.
    "same_phrase": 0.4,
    "by_phrase": 0.083,  # Low, because most training tracks are pop.
    "piece_opinion": 1.0,  # The weight of the piece network's logits against the beat network's.
    "join": 0.1,  # A missed join costs more than a false one.
    "boundary_odds": 6.0,  # Added to the logit of a downbeat where a boundary is certain.
    "confidence_start": 0.66,  # A logistic regression on the boundaries of held-out songs.
    "confidence_affinity": -1.16,
    "confidence_function": 0.88,
    "confidence_rivals": -0.28,
    "confidence_offset": 0.08,
    "phrase_confidence_start": 0.81,
    "phrase_confidence_offset": 0.2,
}


def build_initial_model(default: Model, reused_kinds: Collection[str], form_prior: FormPrior | None) -> Model:
    """Build the configured model, in which the networks that are to be trained have no weights.

    Parameters
    ----------
    default : Model
        The packaged model.
    reused_kinds : collection of str
        The networks to copy from it.
    form_prior : FormPrior or None
        None copies its prior.

    Returns
    -------
    Model
    """
    for kind in reused_kinds:
        if kind not in INPUTS:
            raise InputError(f"--reuse must be one of {', '.join(INPUTS)}; got {kind!r}")
    networks = {
        kind: Network(
            inputs=tuple(
                FeatureGroup(name, FEATURE_GROUPS[name].version, FEATURE_GROUPS[name].width) for name in names
            ),
            outputs={name: output.width for name, output in OUTPUTS[kind].items()},
            architecture=ARCHITECTURES[kind],
            layers={},
        )
        for kind, names in INPUTS.items()
    }
    networks |= {kind: default.networks[kind] for kind in reused_kinds}
    return Model(networks, THRESHOLDS, default.fitted_on, form_prior or default.form_prior)
