"""Training time on one shard: the default model against the paper's preset on stock GCNConv."""

from dataclasses import replace
from time import process_time

from benchmarks.purposes_methods import tabulate_predictions
from benchmarks.purposes_simulated import score_predictions, simulate_training_data
from benchmarks.timing import Comparison
from urban_assets.activity.chains import MISSING
from urban_assets.activity.model import PurposeModel
from urban_assets.activity.training_data import TrainingData
from urban_assets.settings.activity import ActivitySettings
from urban_assets.simulate.scenario import Scenario


def measure_preset(data: TrainingData, preset: str) -> tuple[float, dict[str, float]]:
    """Return the CPU seconds to train `preset` on one core, and its scores."""
    start_s = process_time()
    model, _ = PurposeModel.fit(data, ActivitySettings(model=preset), device_name="cpu")
    elapsed_s = process_time() - start_s
    probabilities = model.predict_probabilities(data.chains, data.nodes, data.cover)
    predictions = tabulate_predictions(data, probabilities, model.output.class_weights)
    return elapsed_s, score_predictions(data, predictions, data.labels != MISSING)


def compare_training(scale: float) -> Comparison:
    data = simulate_training_data(Scenario(seed=104, labelled_share=0.01))
    rows = (
        data.chains["starts_chain"].cumsum() <= ActivitySettings().chains_per_shard * scale
    ).to_numpy()
    data = replace(data, chains=data.chains[rows], labels=data.labels[rows], folds=data.folds[rows])
    default_s, default_scores = measure_preset(data, "default")
    paper_s, paper_scores = measure_preset(data, "paper")
    return Comparison(
        f"Training the purpose model on {data.chains['starts_chain'].sum():,} chains",
        "Table 2's schedule on stock GCNConv layers",
        default_s,
        paper_s,
        "20 times, with no lower macro-F1",
        f"One core each. Macro-F1 {default_scores['macro_f1']:.3f} against "
        f"{paper_scores['macro_f1']:.3f}, accuracy {default_scores['accuracy']:.1%} against "
        f"{paper_scores['accuracy']:.1%}.",
    )


COMPARISONS = [compare_training]

if __name__ == "__main__":
    print(compare_training(1))
