import csv
from pathlib import Path

import numpy as np
import pytest

from expctl.config.yaml_files import read_yaml

soundfile = pytest.importorskip("soundfile")


@pytest.mark.slow
def test_a_folder_of_sound_to_classes(cli):
    random = np.random.default_rng(0)
    for name, pitch, count in [("low", 300, 28), ("high", 1500, 14)]:
        Path("tones", name).mkdir(parents=True)
        for n in range(count):
            times = np.arange(random.integers(2000, 9000)) / 22_050
            tone = np.sin(2 * np.pi * pitch * random.uniform(0.8, 1.2) * times) / 2
            soundfile.write(f"tones/{name}/{n}.wav", random.normal(tone, 0.05), 22_050)
    Path("tones/low/broken.wav").write_text("no sound")
    out = cli("init", "tones").out
    assert "one of 2 classes from 42 recordings" in out and "16,000 samples" in out
    assert read_yaml("tones.yaml")["reader"]["max_errors"] == 1
    cli("tones.yaml", "run_dir=out", "sgd.max_epochs=6")
    written = list(csv.DictReader(Path("out/write.csv").read_text("utf-8-sig").splitlines()))
    assert [row["prediction"] for row in written] == [row["key"].split("/")[0] for row in written]
    assert sum(row["prediction"] == "high" for row in written) == 2
