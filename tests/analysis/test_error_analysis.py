from dataclasses import replace

import numpy as np

from augray.analysis.error_analysis import compute_confusion_matrix, compute_error_overlaps, find_confident_errors
from tests.analysis.simulation import (
    SimulatedSweep,
    analyze_sweep,
    replace_candidate,
)


def test_mislabelled_image_is_most_confident_error():
    data = SimulatedSweep(methods=2, images=300, repeats=2).generate_data(0)
    row = analyze_sweep(data).get_row("shipped")
    image_index = int(row.held_out.image_indices[row.probabilities[0, :, 0].argmax()])
    mislabelled = replace(data, labels=np.where(np.arange(300) == image_index, 2, data.labels))
    first, second = find_confident_errors(analyze_sweep(mislabelled).get_row("shipped"), mislabelled, 2)
    assert (first.image_index, first.predicted_label) == (image_index, 0)
    assert second.image_index != image_index


def test_confusion_matrix_and_error_overlap_match_class_counts():
    data = SimulatedSweep(methods=1, images=300).generate_data(0)
    for name, probabilities in (("none", [1, 0, 0]), ("m1", [0, 1, 0])):
        data = replace_candidate(data, name, probabilities=np.tile(np.float32(probabilities), (1, 300, 1)))
    result, counts = analyze_sweep(data), np.bincount(data.labels)
    assert compute_confusion_matrix(result.get_row("m1"), data).tolist() == [[0, count, 0] for count in counts]
    assert compute_error_overlaps(result.method_rows, data)[0, 1] == counts[2] / 300
