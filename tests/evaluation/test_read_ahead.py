"""Work in other threads keeps its order and its errors."""

import threading

import pytest

from expctl.evaluation.read_ahead import side_by_side


def test_results_keep_their_order_when_a_later_one_is_done_first():
    second_done = threading.Event()

    def score(item):
        if item == 1:
            assert second_done.wait(30)
        if item == 2:
            second_done.set()
        return -item

    assert list(side_by_side(score, iter(range(6)), 2)) == [0, -1, -2, -3, -4, -5]


def test_an_error_comes_after_the_results_before_it():
    results = side_by_side(lambda item: 6 // item, iter([3, 2, 0, 1]), 2)
    assert [next(results), next(results)] == [2, 3]
    with pytest.raises(ZeroDivisionError):
        next(results)
