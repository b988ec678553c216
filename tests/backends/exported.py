"""Runs exported models on records, each of which is an array of one sample or of a sequence."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from expctl.backends.onnx.export import to_onnx

SPARE_STEPS = 2


def onnx_runner(source):
    """For a path or a file's bytes."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    onnx.checker.check_model(source, full_check=True)
    session = onnxruntime.InferenceSession(source, options)
    names = [output.name for output in session.get_outputs()]
    return lambda feed: dict(zip(names, session.run(None, feed), strict=True))


def saved_model_runner(folder):
    import tensorflow as tf

    loaded = tf.saved_model.load(str(folder))

    def run(feed):
        given = {name: tf.constant(value) for name, value in feed.items()}
        return {
            name: y.numpy() for name, y in loaded.signatures["serving_default"](**given).items()
        }

    return run


def padded(graph, outputs, records):
    """The inputs of an exported model. Their padding is NaN, so that any use of it shows."""
    feed = {}
    for node in map(graph.nodes.get, graph.inputs(outputs)):
        rows = [np.reshape(each, (-1, *node.shape)) for each in records[node.name]]
        if not node.is_sequence:
            feed[node.name] = np.concatenate(rows, dtype=np.float32)
            continue
        feed[f"{node.axis}_lengths"] = lengths = np.array([len(each) for each in rows])
        shape = (len(rows), lengths.max() + SPARE_STEPS, *node.shape)
        feed[node.name] = np.full(shape, np.nan, np.float32)
        feed[node.name][np.arange(shape[1]) < lengths[:, None]] = np.concatenate(rows)
    return feed


def samples(run, graph, outputs, records):
    """Each output's samples, end to end."""
    feed = padded(graph, outputs, records)
    found = run(feed)
    for node in filter(lambda node: node.is_sequence, map(graph.nodes.get, outputs)):
        lengths = found.get(f"{node.name}_lengths", feed.get(f"{node.axis}_lengths"))
        real = np.arange(found[node.name].shape[1]) < lengths[:, None]
        assert not found[node.name][~real].any(), "the padding of an output is not zero"
        found[node.name] = found[node.name][real]
    return {name: found[name] for name in outputs}


def onnx_samples(model, outputs, records):
    run = onnx_runner(to_onnx(model, outputs).SerializeToString())
    return samples(run, model.graph, outputs, records)


def save_records(path, graph, records):
    """As a data set for the npz reader. Gives the reader's streams."""
    arrays, streams = {}, {}
    for node in (graph[name] for name in records if name in graph):
        rows = [np.reshape(each, (-1, *node.shape)) for each in records[node.name]]
        arrays[node.name] = np.concatenate(rows, dtype=np.float32)
        streams[node.name] = {"shape": list(node.shape), "sequence": node.is_sequence and node.axis}
        if node.is_sequence:
            arrays[f"{node.name}.lengths"] = [len(each) for each in rows]
    np.savez(path, **arrays)
    return streams


def written(cli, model_path, graph, outputs, records):
    """What the write action gives for these records."""
    experiment = {
        "command": "write",
        "model_path": str(model_path),
        "reader": {
            "files": {"test": "records.npz"},
            "streams": save_records("records.npz", graph, records),
        },
        "write": {"writer": "npz", "output_path": "written.npz", "output_nodes": list(outputs)},
    }
    Path("write.yaml").write_text(json.dumps(experiment))
    cli("write.yaml")
    with np.load("written.npz") as arrays:
        return {name: arrays[name] for name in outputs}
