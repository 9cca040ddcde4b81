from itertools import combinations
from xml.etree import ElementTree

import pytest
from fit_helpers import LABELS, MARKUP, classification_front, modular_model, rows_of_classes
from model_helpers import random_model

from pymoo_trees.plots.graph_layout import FILLS, arrange
from pymoo_trees.plots.style import new_axes
from pymoo_trees.results.display import drawing_svg


def test_a_shared_tree_is_drawn_once_and_named_where_it_is_used():
    labels = [text.get_text() for text in modular_model().plot(new_axes()).texts]
    assert [labels.count(label) for label in ("×", "sin", "φ0", "φ1", "φ2")] == [1, 1, 3, 3, 0]


def test_a_neural_tree_is_one_tree_with_its_classes_and_weights():
    model = classification_front(rows_of_classes())[-1]
    layout = arrange(model.graph())
    assert len(layout.links) == len(layout.boxes) - 1
    assert sum(box.fill == FILLS["neuron"] for box in layout.boxes) == 4
    texts = {text.text for text in ElementTree.fromstring(drawing_svg(model)).iterfind(".//{*}text")}
    assert texts >= {*LABELS, MARKUP, "×6", "argmax"}


@pytest.mark.parametrize("seed", range(6))
def test_boxes_stay_on_the_page_and_apart(seed):
    layout = arrange(random_model(seed, n_trees=3 + 3 * seed, depth=3).graph())
    for box in layout.boxes:
        assert box.width / 2 <= box.x <= layout.width - box.width / 2
        assert box.height / 2 <= box.y <= layout.height - box.height / 2
    for a, b in combinations(layout.boxes, 2):
        assert 2 * abs(a.x - b.x) >= a.width + b.width or 2 * abs(a.y - b.y) >= a.height + b.height
