"""The bundled experiment as a Keras script: keras_digits.py DIGITS_CSV"""

import sys
import tempfile

import keras
import numpy as np
from keras import layers

EPOCHS, MINIBATCH = 15, 32

table = np.genfromtxt(sys.argv[1], delimiter=",", names=True)
pixels = np.stack([table[name] for name in table.dtype.names if name != "digit"], 1)
order = np.random.default_rng(1).permutation(len(table))
x, y = pixels[order].reshape(-1, 8, 8, 1).astype(np.float32), table["digit"][order].astype(int)
(x_test, x_valid, x_train), (y_test, y_valid, y_train) = (np.split(a, [359, 539]) for a in (x, y))
mean = x_train.mean(0)

keras.utils.set_random_seed(1)
model = keras.Sequential(
    [
        keras.Input((8, 8, 1)),
        layers.Rescaling(1 / mean.max(), -mean.mean() / mean.max()),
        layers.Conv2D(16, 3, padding="same", use_bias=False),
        layers.BatchNormalization(momentum=0.94),
        layers.ReLU(),
        layers.Conv2D(32, 3, padding="same", activation="relu"),
        layers.MaxPool2D(2),
        layers.Dropout(0.3),
        layers.Flatten(),
        layers.Dense(64, "relu"),
        layers.Dense(10),
    ]
)
steps = -(-len(x_train) // MINIBATCH)
# Keras's momentum has no unit gain, so its rates are a tenth of the experiment's.
rate = keras.optimizers.schedules.CosineDecay(
    0.0, (EPOCHS - 1) * steps, alpha=0.025, warmup_target=0.02, warmup_steps=steps
)
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
model.compile(keras.optimizers.SGD(rate, 0.9), loss, metrics=["accuracy"])
with tempfile.TemporaryDirectory() as folder:
    saving = keras.callbacks.ModelCheckpoint(folder + "/{epoch}.weights.h5", save_weights_only=True)
    validation = (x_valid, y_valid)
    model.fit(x_train, y_train, MINIBATCH, EPOCHS, 2, [saving], validation_data=validation)
print(model.evaluate(x_test, y_test, verbose=0))
