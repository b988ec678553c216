"""Small CNTK configs, and what becomes of them."""

from pathlib import Path

import numpy as np
import pytest

import expctl
from expctl.core.errors import Refusal
from expctl.importers.cntk.configs import convert_config, import_config

READER = """reader = [
    readerType = "CNTKTextFormatReader" ; file = "data.txt"
    input = [ x = [ dim = {x} ; format = "dense" ] ; y = [ dim = {y} ; format = "dense" ] ]
]"""
TRAINING = """command = fit
fit = [
    action = "train"
    {network}
    SGD = [ maxEpochs = 1 ; learningRatesPerSample = 0.1 ]
    {reader}
]
"""
SIMPLE = """SimpleNetworkBuilder = [
    layerSizes = 4:3:2; trainingCriterion=CrossEntropyWithSoftmax; evalCriterion=ErrorPrediction
]"""


class Configs:
    def convert(self, text, *overrides, **options):
        Path("x.cntk").write_text(text)
        return convert_config(Path("x.cntk"), overrides, **options)

    def refusal(self, text, *overrides):
        with pytest.raises(Refusal) as caught:
            self.convert(text, *overrides)
        return str(caught.value)

    def simple(self):
        """Trains a small standard network; overrides change it."""
        reader = (
            READER.format(x=4, y=2).replace("x = [", "features = [").replace("y = [", "labels = [")
        )
        return TRAINING.format(network=SIMPLE, reader=reader)

    def brainscript(self, body, shape="4"):
        """Trains z, which the body defines from x. The body starts on line 4."""
        network = f"""BrainScriptNetworkBuilder = {{ {body}
            x = Input {{{shape}}} ; y = Input {{2}}
            ce = CrossEntropyWithSoftmax (y, z, tag="criterion") }}"""
        size = np.prod([int(n) for n in shape.split(":")])
        return TRAINING.format(network=network, reader=READER.format(x=size, y=2))

    def ndl(self, text, size=4):
        Path("net.ndl").write_text(text)
        network = 'NDLNetworkBuilder = [ networkDescription = "net.ndl" ]'
        return TRAINING.format(network=network, reader=READER.format(x=size, y=2))

    def network(self, body, shape="4"):
        return self.convert(self.brainscript(body, shape)).experiment["network"]

    def compute(self, builder, records, nodes):
        """The nodes' values as written to files, from CNTK's first weights: a row for each sample.

        A record is a list of samples, each flat as in a data file.
        """
        lines = (
            f"{n} |x {' '.join(map(str, sample))}\n"
            for n, record in enumerate(records)
            for sample in record
        )
        Path("data.txt").write_text("".join(lines))
        Path("x.cntk").write_text(f"""command = show ; precision = double
            show = [ action = write ; outputPath = out ; outputNodeNames = {":".join(nodes)}
                format = [ precisionFormat = ".12" ]
                {builder}
                {READER.format(x=len(records[0][0]), y=2)} ]""")
        import_config(Path("x.cntk"), Path("x.yaml"), cntk_weights=True)
        expctl.run("x.yaml", quiet=True)
        return {node: np.loadtxt(f"out.{node}", ndmin=2) for node in nodes}


@pytest.fixture
def configs():
    return Configs()
