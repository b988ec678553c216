"""A pretrained model of pictures under a new head."""

from dataclasses import replace

from expctl.starters.experiment import Starter
from expctl.starters.pictures import PictureFolders
from expctl.starters.pretrained.base import SEARCH, Base
from expctl.starters.request import StarterRequest

_MINIBATCH = 8
_EXPORT = "export: {inputs: raw}  # beside the ONNX file, says how to crop and scale a picture\n\n"


def for_pictures(request: StarterRequest, base: Base) -> Starter:
    pictures = PictureFolders.of(request, base.pictures.stream)
    network = base.network(f"  h: dropout({base.conversion.blueprint.summary}, rate=0.1)\n")
    starter = pictures.starter(network, base.sgd(pictures.found.records, _MINIBATCH))
    notes = [*starter.notes, base.save()]
    return replace(starter, notes=notes, blocks=base.start + _EXPORT, search=SEARCH)
