import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pydantic import ValidationError

from expctl.data.columns import Column, SparseRows
from expctl.data.writers.base import Output
from expctl.data.writers.options import FormatOptions
from expctl.data.writers.text_layout import TextLayout

STEPS = Column(np.array([[1, 0, -2.5], [0, 3, 3], [-0.0, 0, 1]]), np.array([0, 2, 3]))


def text(column, kind="real", labels=None, keys=None, per_record=True, **options):
    output = Output("z", column.rows.shape[1:], kind, None, per_record, labels)
    layout = TextLayout(output, FormatOptions(**{"precision": 1, **options}))
    return layout.prologue + "".join(layout.text(column, 4, keys)) + layout.epilogue


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "1.0 0.0 -2.5\n0.0 3.0 3.0\n0.0 0.0 1.0\n"),
        (
            {"precision": "5.1", "element_separator": "%"},
            "  1.0%  0.0% -2.5\n  0.0%  3.0%  3.0\n  0.0%  0.0%  1.0\n",
        ),
        ({"transpose": False}, "1.0 0.0\n0.0 3.0\n-2.5 3.0\n0.0\n0.0\n1.0\n"),
        ({"kind": "category"}, "0\n2\n2\n"),
        (
            {"kind": "category", "labels": ["no", "maybe", "yes"], "transpose": False},
            "no yes\nyes\n",
        ),
        ({"kind": "sparse"}, "[0;0]\n3.0[1;1]\n-2.5[2;0]\n3.0[2;1]\n[2]\n"),
        (
            {"kind": "sparse", "labels": "abc", "transpose": False},
            "[0=a;0] -2.5[2=c;0] 3.0[1=b;1] 3.0[2=c;1]\n[2=c]\n",
        ),
    ],
)
def test_layouts(options, expected):
    assert text(STEPS, **options) == expected


def test_codes_are_filled_in_but_not_within_a_key():
    written = text(
        STEPS,
        "category",
        keys=["%d", r"a\n"],
        prologue=r"<%s\n",
        epilogue=">",
        sequence_prologue=r"%n/%d/%k/%x\t",
        sample_separator=r"\s%d\s",
        sequence_epilogue=".",
        sequence_separator="|",
    )
    assert written == "<z\n4/0/%d/3 2\t0 0 2.|4/1/a\\n/3 1\t2.>"


def test_a_tensor_is_indexed_row_major():
    column = Column(np.array([[[0, 5.0], [0, 0]]]))
    assert text(column, "sparse") == "5.0[0,1]\n"
    assert text(column, transpose=False) == "[0,0]\t0.0\n[0,1]\t5.0\n[1,0]\t0.0\n[1,1]\t0.0\n"


def test_a_parameter_has_a_line_for_each_row():
    assert text(Column(np.eye(2)[None]), per_record=False) == "1.0 0.0\n0.0 1.0\n"


@given(
    arrays(np.float32, (6, 4), elements=st.sampled_from([0, 0, 1, -2])),
    st.sampled_from(["real", "category", "sparse"]),
    st.booleans(),
    st.integers(1, 3),
)
def test_neither_sparse_rows_nor_minibatches_change_the_text(rows, kind, transpose, cut):
    offsets = np.array([0, 2, 2, 5, 6])
    options = FormatOptions(transpose=transpose, sequence_separator="=", sequence_prologue="%d:")
    whole, pieces = (TextLayout(Output("z", (4,), kind), options) for _ in range(2))
    sparse = Column(SparseRows.of(rows), offsets)
    parts = [sparse.take(records) for records in np.split(np.arange(4), [cut])]
    in_pieces = "".join(line for part in parts for line in pieces.text(part))
    assert in_pieces == "".join(whole.text(Column(rows, offsets)))


@pytest.mark.parametrize("precision", [0.3, ".3s%n", "%f", -1, 1000, True])
def test_a_precision_that_is_not_one_is_refused(precision):
    with pytest.raises(ValidationError, match="whole number"):
        FormatOptions(precision=precision)
