"""Makes the backend choose and trace what it would for a GPU, and run that on the CPU."""

from contextlib import contextmanager
from unittest.mock import patch

from expctl.backends.tf import devices

tf = devices.tf


@contextmanager
def as_on_gpu(capability=(9, 0)):
    details = {"compute_capability": capability}
    with (
        patch.object(tf.config, "get_visible_devices", lambda _kind: ["a GPU"]),
        patch.object(tf.config.experimental, "get_device_details", lambda _gpu: details),
        patch.object(devices, "device_name", lambda: "/CPU:0"),
    ):
        yield
