"""A user's regressor as bytes. skops stores it, and runs no code to load it.

skops does not vouch for scikit-learn's trees, because compiled code follows their indices without looking.
So every such index is checked here, before the regressor is used.
"""

import io
import zipfile
from collections.abc import Iterable
from typing import Any

import numpy as np

from tdkit.regression.forest import descends

# Parts of scikit-learn's regressors that are only data. Those with indices are in `_is_sound`.
PLAIN_DATA = (
    "sklearn._loss.",
    "sklearn.ensemble._hist_gradient_boosting.",
    "sklearn.metrics._dist_metrics.",
    "sklearn.neighbors._ball_tree.",
    "sklearn.neighbors._kd_tree.",
    "sklearn.neural_network._stochastic_optimizers.",
    "sklearn.tree._tree.",
)


def dumps(regressor: Any) -> bytes:
    """The bytes that `loads` reads."""
    import skops.io

    return bytes(skops.io.dumps(regressor))


def loads(data: bytes, trusted: Iterable[str]) -> Any:
    """The regressor, unless it is malformed or made of types that may run code and are not `trusted`."""
    import skops.io

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > len(data):
            raise ValueError("its regressor claims more data than it holds")
    needed = skops.io.get_untrusted_types(data=data)
    if unknown := [name for name in needed if name not in trusted and not name.startswith(PLAIN_DATA)]:
        raise ValueError(
            f"its regressor is made of types that may run code. If you trust them, pass trusted={unknown}"
        )
    regressor = skops.io.loads(data, trusted=needed)
    _check(regressor, 0, set())
    return regressor


def _check(part: Any, width: int, seen: set[tuple[int, int]]) -> None:
    """Look at everything that `part` holds. `width` is how many features its nearest owner accepts."""
    if (id(part), width) in seen:
        return
    seen.add((id(part), width))
    width = getattr(part, "__dict__", {}).get("n_features_in_", width)
    if not _is_sound(part, width):
        raise ValueError(f"its regressor is malformed: an index of its {type(part).__name__} is out of range")
    children: Iterable[Any]
    if isinstance(part, dict):
        children = part.values()
    elif isinstance(part, list | tuple | set):
        children = part
    elif isinstance(part, np.ndarray):
        children = part.flat if part.dtype == object else ()
    else:
        children = getattr(part, "__dict__", {}).values()
    for child in children:
        _check(child, width, seen)


def _is_sound(part: Any, width: int) -> bool:
    from sklearn import ensemble, svm

    if type(part).__name__ == "Tree":
        return _is_tree(part, width)
    if type(part).__name__ == "TreePredictor":
        return _is_histogram_tree(part, width)
    if type(part).__name__.startswith(("KDTree", "BallTree")):
        return _is_search_tree(part)
    if isinstance(part, ensemble.GradientBoostingRegressor) and hasattr(part, "estimators_"):
        # It reads its trees itself, so nothing would compare their own widths with the rows'.
        trees = part.estimators_
        return trees.shape[1:] == (1,) and all(_is_tree(tree.tree_, width) for tree in trees.flat)
    if isinstance(part, svm.SVR | svm.NuSVR) and hasattr(part, "support_"):
        count = len(part.support_)
        shapes = part.support_vectors_.shape, part._dual_coef_.shape, part._intercept_.shape
        return bool(shapes == ((count, width), (1, count), (1,)) and part._n_support.shape == (2,))
    return True


def _within(indices: Any, count: int) -> bool:
    return bool(((indices >= 0) & (indices < count)).all())


def _is_tree(tree: Any, width: int) -> bool:
    if not 0 < tree.node_count <= tree.capacity:
        return False
    forks = tree.children_left != -1
    return descends(forks, tree.children_left, tree.children_right) and _within(tree.feature[forks], width)


def _is_histogram_tree(tree: Any, width: int) -> bool:
    nodes = tree.nodes
    forks = nodes["is_leaf"] == 0
    sets = nodes["bitset_idx"][forks & (nodes["is_categorical"] != 0)]
    return (
        len(nodes) > 0
        and descends(forks, nodes["left"], nodes["right"])
        and _within(nodes["feature_idx"][forks], width)
        and _within(sets, len(tree.raw_left_cat_bitsets))
    )


def _is_search_tree(tree: Any) -> bool:
    """Node i has the children 2i + 1 and 2i + 2, and a range of `order`, which points to the rows."""
    rows, order, nodes, bounds = map(np.asarray, tree.get_arrays())
    return (
        len(nodes) > 0
        and bounds.shape == (2 if "KD" in type(tree).__name__ else 1, len(nodes), rows.shape[1])
        and _within(order, len(rows))
        and _within(np.array([nodes["idx_start"], nodes["idx_end"]]), len(order) + 1)
        and _within(2 * np.flatnonzero(nodes["is_leaf"] == 0) + 2, len(nodes))
    )
