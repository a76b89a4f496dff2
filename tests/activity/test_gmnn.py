from dataclasses import replace

import pytest
import torch
from torch.nn.functional import one_hot

from benchmarks.purposes_cora import measure_accuracy
from urban_assets.activity import gmnn
from urban_assets.activity.networks import Gcn, Graph

SCHEDULE = gmnn.Schedule(30, 2, torch.optim.RMSprop, 0.05, 5e-4, sampling="max")


def make_path_graphs(length):
    """Return two paths with one-hot node features, where only each first node is labelled."""
    nodes = torch.arange(2 * length)
    successors = nodes[nodes % length > 0]
    edges = torch.stack([successors, successors - 1])
    classes, is_labelled = nodes // length, nodes % length == 0
    targets = one_hot(classes).float() * is_labelled[:, None]
    supervision = gmnn.Supervision(
        targets, is_labelled, is_labelled.float(), torch.ones(len(nodes)), nodes[:0], nodes[:0]
    )
    return (
        Graph(torch.eye(len(nodes)), [torch.cat([edges, edges.flip(0)], 1)]),
        supervision,
        classes,
    )


def predict_true_class_probability(graph, supervision, classes, schedule):
    q, p = (
        Gcn(input_size, 2, torch.Generator().manual_seed(0), dropout_rates=(0.5, 0))
        for input_size in (len(classes), 2)
    )
    gmnn.fit_gmnn(q, p, graph, supervision, schedule)
    return q.predict_logits(graph.features, graph).softmax(1).gather(1, classes[:, None])


def test_em_propagates_labels_beyond_two_hops():
    problem, last_nodes = make_path_graphs(5), [4, 9]
    without_em = predict_true_class_probability(*problem, replace(SCHEDULE, em_iterations=0))
    with_em = predict_true_class_probability(*problem, replace(SCHEDULE, em_iterations=4))
    assert without_em[last_nodes].mean() < 0.8
    assert with_em[last_nodes].min() > 0.9


def test_q_is_restored_to_best_validation_checkpoint():
    graph, supervision, classes = make_path_graphs(12)
    one_step = replace(SCHEDULE, step_count=1, em_iterations=0)
    expected = predict_true_class_probability(graph, supervision, classes, one_step)
    # The validation labels contradict the training labels, so the first step scores best.
    nodes, labels = torch.tensor([[0, 12], [1, 0]])
    supervision = replace(supervision, validation_nodes=nodes, validation_labels=labels)
    assert predict_true_class_probability(graph, supervision, classes, SCHEDULE).equal(expected)


def test_cora_accuracy_matches_published_result(real_data):
    assert measure_accuracy(real_data / "cora", seed=0) == pytest.approx(0.834, abs=0.02)
