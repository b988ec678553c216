"""Train a benchmark workload with Keras's Model.fit and print its speed."""

import time

import common
import keras
import numpy as np
import tensorflow as tf
from keras import layers

# What --tuned passes to Model.compile.
TUNED = {
    "A": {"steps_per_execution": 100, "jit_compile": True},
    "B": {"steps_per_execution": 100, "jit_compile": True},
    "C": {"steps_per_execution": 32, "jit_compile": False},
    "D": {"steps_per_execution": 32, "jit_compile": False},
    "E": {"steps_per_execution": 32, "jit_compile": False},
    "F": {"steps_per_execution": 32, "jit_compile": False},
    "G": {"steps_per_execution": 100, "jit_compile": True},
    "H": {"steps_per_execution": 32, "jit_compile": False},
    "T": {"steps_per_execution": 20, "jit_compile": True},
}


class GruCell(layers.Layer):
    """Takes its input already projected."""

    def __init__(self, dim):
        super().__init__()
        self.state_size = self.output_size = dim
        self.gates = self.add_weight(shape=(dim, 2 * dim))
        self.candidate = self.add_weight(shape=(dim, dim))

    def call(self, given, states):
        (before,), dim = states, self.state_size
        reset, update = tf.split(tf.sigmoid(given[:, : 2 * dim] + before @ self.gates), 2, 1)
        candidate = tf.tanh(given[:, 2 * dim :] + (reset * before) @ self.candidate)
        h = candidate + update * (before - candidate)
        return h, [h]


def resnet():
    def unit(x, filters, size, stride):
        convolved = layers.Conv2D(filters, size, stride, "same", use_bias=False)(x)
        return layers.BatchNormalization()(convolved)

    image = keras.Input((28, 28, 1))
    x = layers.ReLU()(unit(image, 16, 3, 1))
    for filters, stride in ((16, 1), (32, 2), (64, 2)):
        shortcut = x if stride == 1 else unit(x, filters, 1, stride)
        x = layers.ReLU()(
            shortcut + unit(layers.ReLU()(unit(x, filters, 3, stride)), filters, 3, 1)
        )
    return keras.Model(image, layers.Dense(10)(layers.GlobalAveragePooling2D()(x)))


def residual_mlp():
    image = keras.Input((784,))
    x = layers.Dense(128)(image)
    for _ in range(3):
        x += layers.Dense(128)(layers.Dense(256, "gelu")(layers.LayerNormalization()(x)))
    return keras.Model(image, layers.Dense(10)(layers.LayerNormalization()(x)))


class Gpt(keras.Model):
    def __init__(self, width=common.WIDTH):
        super().__init__()
        self.tokens = self.add_weight(shape=(common.TOKENS, width))
        self.positions = self.add_weight(shape=(common.STEPS, width))
        x = given = keras.Input((common.STEPS, width))
        for _ in range(common.LAYERS):
            seen = layers.LayerNormalization()(x)
            attend = layers.MultiHeadAttention(common.HEADS, width // common.HEADS, use_bias=False)
            x += attend(seen, seen, use_causal_mask=True)
            x += layers.Dense(width)(
                layers.Dense(4 * width, "gelu")(layers.LayerNormalization()(x))
            )
        self.body = keras.Model(given, layers.LayerNormalization()(x))

    def call(self, text):
        x = self.body(tf.gather(self.tokens, text) + self.positions)
        return tf.matmul(x, self.tokens, transpose_b=True)


def optimizer(workload):
    if workload == "T":
        return keras.optimizers.AdamW(
            common.ADAMW_RATE, common.WEIGHT_DECAY, global_clipnorm=common.CLIP
        )
    return keras.optimizers.SGD(common.LEARNING_RATE[workload], common.MOMENTUM)


def build(workload):
    if workload == "A":
        return [
            keras.Input((2,)),
            layers.Dense(50, "sigmoid"),
            layers.Dense(50, "sigmoid"),
            layers.Dense(2),
        ]
    if workload == "B":
        return [keras.Input((784,)), layers.Dense(200, "relu"), layers.Dense(10)]
    if workload == "C":
        return [
            keras.Input((28, 28, 1)),
            layers.Conv2D(16, 5, padding="same", activation="relu"),
            layers.MaxPool2D(2),
            layers.Conv2D(32, 3, padding="same", activation="relu"),
            layers.MaxPool2D(2),
            layers.Flatten(),
            layers.Dense(64, "relu"),
            layers.Dense(10),
        ]
    if workload == "H":
        return [
            keras.Input((None,), dtype="int32"),
            layers.Embedding(common.WORDS + 1, 100, mask_zero=True),
            layers.Bidirectional(layers.SimpleRNN(128, return_sequences=True)),
            layers.Dense(common.SLOTS),
        ]
    if workload == "F":
        return [
            keras.Input((None,), dtype="int32"),
            layers.Embedding(common.WORDS, 100),
            layers.Dense(600),
            layers.RNN(GruCell(200), return_sequences=True),
            layers.Dense(common.SLOTS),
        ]
    return [
        keras.Input((None,), dtype="int32"),
        layers.Embedding(common.WORDS, 150),
        layers.LSTM(300, return_sequences=True),
        layers.Dense(common.SLOTS),
    ]


def sentence_dataset(data, by_length):
    lengths = data["lengths"]
    words = common.split_sentences(data["x"], lengths)
    slots = common.split_sentences(data["y"], lengths)
    rng = np.random.RandomState(0)

    def epoch():
        for batch in common.sentence_batches(lengths, rng, by_length):
            x, y = (
                keras.utils.pad_sequences([s[i] for i in batch], padding="post")
                for s in (words, slots)
            )
            # Padding trails, so weighting it zero is enough: the LSTM needs no mask.
            yield x, y, (np.arange(x.shape[1]) < lengths[batch, None]).astype(np.float32)

    signature = tuple(
        tf.TensorSpec((None, None), dtype) for dtype in (tf.int32, tf.int32, tf.float32)
    )
    steps = len(common.sentence_batches(lengths, rng))
    dataset = tf.data.Dataset.from_generator(epoch, output_signature=signature)
    return dataset.apply(tf.data.experimental.assert_cardinality(steps)).prefetch(2)


class EpochTimer(keras.callbacks.Callback):
    def on_train_begin(self, logs=None):
        self.seconds = []

    def on_epoch_begin(self, epoch, logs=None):
        self.start = time.perf_counter()

    def on_epoch_end(self, epoch, logs=None):
        self.seconds.append(time.perf_counter() - self.start)


def main():
    parser = common.argument_parser(__doc__)
    parser.add_argument(
        "--tuned", action="store_true", help="steps_per_execution, and XLA where it is faster"
    )
    args = parser.parse_args()
    data = common.load(args.data)
    keras.utils.set_random_seed(0)
    branching = {"E": resnet, "G": residual_mlp, "T": Gpt}.get(args.workload)
    model = branching() if branching else keras.Sequential(build(args.workload))
    if args.workload == "H":
        data["x"] = data["x"] + 1  # Word 0 is the padding that its mask leaves out.
    model.compile(
        optimizer(args.workload),
        keras.losses.SparseCategoricalCrossentropy(
            from_logits=True, reduction="mean_with_sample_weight"
        ),
        weighted_metrics=["accuracy"],
        **(TUNED[args.workload] if args.tuned else {}),
    )
    if args.infer:
        common.report_inference(
            len(data["y"]),
            lambda size: model.evaluate(data["x"], data["y"], size, verbose=0),
            lambda size: model.predict(data["x"], size, verbose=0),
            args.infer,
        )
        return
    if args.workload in common.TAGGERS:
        inputs = {"x": sentence_dataset(data, args.by_length), "shuffle": False}
    else:
        inputs = {"x": data["x"], "y": data["y"], "batch_size": common.MINIBATCH[args.workload]}
    timer = EpochTimer()
    history = model.fit(**inputs, epochs=args.epochs, verbose=0, callbacks=[timer]).history
    common.report(data["y"].size, timer.seconds, history["loss"][-1], 1 - history["accuracy"][-1])


if __name__ == "__main__":
    main()
