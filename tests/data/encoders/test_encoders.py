"""Encoders work from what a model stores, with no file."""

import json
from dataclasses import replace

import numpy as np
from sklearn.preprocessing import OneHotEncoder

from expctl.core.streams import Stream
from expctl.data.columns import Column
from expctl.data.encoders.classes import Classes
from expctl.data.encoders.features import Cells, FeatureKeys, Features
from expctl.data.encoders.samples import Samples, Texts, TrainingData
from expctl.data.keys import ClassKeys


def text_samples(strings):
    """A record for each text."""
    codes = {text: code for code, text in enumerate(dict.fromkeys(strings))}
    column = Column(np.array([codes[text] for text in strings], np.int32))
    return Samples(column=column, texts=Texts(list(codes)))


def fitted(encoder, samples, training):
    """The encoder as a later process makes it from the stored stream."""
    stream = encoder.fit(TrainingData("memory", lambda: (samples, np.array(training))))
    return replace(
        encoder, stream=replace(stream, encoding=json.loads(json.dumps(stream.encoding)))
    )


def test_an_inputs_classes_come_from_train_and_a_targets_from_all():
    samples, later = text_samples(["c", "a", "b", "a"]), ["a", "b", "c"]
    encoder = Classes("k", ClassKeys(), Stream(None, sparse=True), "input")
    found = fitted(encoder, samples, [0, 1]).encode(text_samples(later), None).dense()
    peer = OneHotEncoder(handle_unknown="ignore").fit([["c"], ["a"]])
    assert found.tolist() == peer.transform([[text] for text in later]).toarray().tolist()
    assert fitted(replace(encoder, role="target"), samples, [0, 1]).labels == ("a", "b", "c")


def test_features_fill_gaps_from_train_whatever_codes_later_data_has():
    def cells(rows, texts):
        column = Column(np.array(rows, float))
        return Cells(column=column, names=["age", "town"], column_texts={1: Texts(texts)})

    train = cells([[1, 0], [np.nan, 1], [5, 0], [100, 2]], ["Rome", "Bonn", "Oslo"])
    encoder = fitted(Features("x", FeatureKeys(), Stream(None), "input"), train, [0, 1, 2])
    later = cells([[np.nan, 1], [7, 0]], ["Oslo", "Rome"])
    assert encoder.encode(later, None).dense().tolist() == [[3, 0, 1], [7, 0, 0]]
    assert [record for record, _ in encoder.warnings(later)] == [1]
