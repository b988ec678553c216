"""Which records go into which minibatch."""

from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from expctl.core.schedules import constant, parse_schedule
from expctl.core.streams import Stream
from expctl.data.batching.order import Order
from expctl.data.columns import Column, offsets_of
from expctl.data.dataset import DataSet

LENGTHS = st.lists(st.integers(1, 9), min_size=1, max_size=25)
SEEDS = st.none() | st.integers(0, 9)


def sequences(**lengths):
    streams = {name: Stream((1,), axis=name) for name in lengths}
    columns = {name: Column(np.zeros((sum(n), 1)), offsets_of(n)) for name, n in lengths.items()}
    return DataSet(streams, columns)


def samples(count):
    return DataSet({"x": Stream((1,))}, {"x": Column(np.zeros((count, 1)))})


def groups(minibatches):
    return [minibatches.records[a:b].tolist() for a, b in pairwise(minibatches.bounds)]


def test_a_minibatch_ends_with_its_epoch_and_with_its_sweep():
    order = Order(samples(5), epoch_size=4)
    found = [groups(order.epoch(epoch, constant(3))) for epoch in range(3)]
    assert found == [[[0, 1, 2], [3]], [[4], [0, 1, 2]], [[3, 4], [0, 1]]]


def test_every_stream_stays_within_the_size_but_one_sequence_is_always_taken():
    data = sequences(a=[4, 1, 1, 9, 2, 0], b=[1, 4, 1, 1, 0, 0])
    minibatches = Order(data).epoch(0, constant(5))
    assert groups(minibatches) == [[0, 1], [2], [3], [4, 5]]
    assert minibatches.samples.tolist() == [5, 1, 9, 2]


def test_sizes_step_by_samples_across_epochs():
    order, sizes = Order(samples(10)), parse_schedule({"values": [2, 5, 3], "every": 7})
    assert [order.epoch(e, sizes).samples.tolist() for e in (0, 1)] == [[2] * 5, [5, 3, 2]]


def test_each_sweep_and_each_seed_has_an_order_of_its_own():
    def order(seed, epoch):
        return tuple(Order(samples(30), seed=seed).epoch(epoch, constant(4)).records)

    assert len({order(0, 0), order(0, 1), order(1, 0), order(None, 0), order(0, 0)}) == 4


@given(LENGTHS, st.integers(0, 40), st.integers(1, 12), SEEDS)
def test_epochs_share_out_the_line_of_sweeps(lengths, epoch_size, size, seed):
    order, line, seen = Order(sequences(x=lengths), epoch_size, seed), [], 0
    for epoch in range(6):
        minibatches = order.epoch(epoch, constant(size))
        alone = Order(order.data, epoch_size, seed).epoch(epoch, constant(size))
        assert groups(alone) == groups(minibatches)
        for records, count in zip(groups(minibatches), minibatches.samples, strict=True):
            assert count == sum(lengths[record] for record in records)
            assert count <= size or len(records) == 1
        for record, place in zip(minibatches.records, minibatches.places, strict=True):
            assert (seen // (epoch_size or sum(lengths)), place) == (epoch, len(line))
            line.append(record)
            seen += lengths[record]
    assert seen >= 6 * (epoch_size or sum(lengths))
    for end in range(len(lengths), len(line) + 1, len(lengths)):
        assert sorted(line[end - len(lengths) : end]) == list(range(len(lengths)))


def test_buckets_hold_like_lengths_and_come_shuffled():
    lengths = np.random.default_rng(0).integers(1, 20, 300)
    order = Order(sequences(x=lengths), seed=1, bucket=True)
    first, second = (groups(order.epoch(epoch, constant(60))) for epoch in (0, 1))
    assert sorted(np.concatenate(first)) == list(range(300))
    assert all(np.ptp(lengths[each]) <= 2 and lengths[each].sum() <= 60 for each in first)
    assert abs(np.corrcoef([lengths[each[0]] for each in first], range(len(first)))[0, 1]) < 0.5
    assert sorted(map(sorted, first)) != sorted(map(sorted, second))


@given(LENGTHS, st.integers(1, 5), st.integers(1, 12), SEEDS)
def test_windows_cover_each_sequence_in_order_within_one_slot(lengths, length, size, seed):
    minibatches = Order(sequences(x=lengths), 0, seed, truncation=length).epoch(0, constant(size))
    done, waiting = [0] * len(lengths), {}
    for number in range(len(minibatches)):
        one, filled = minibatches[number : number + 1], np.zeros(max(1, size // length), int)
        for record, (begin, end, goes_on, slot) in zip(one.records, one.windows, strict=True):
            assert (begin, goes_on) == (done[record], end < lengths[record])
            assert waiting.pop(slot, None) == ((record, number) if begin else None)
            waiting |= {slot: (record, number + 1)} if goes_on else {}
            done[record] = end
            filled[slot] += end - begin
        assert filled.max() <= length
        assert filled.sum() == one.samples[0]
    assert done == lengths
