"""A pretrained model of pictures under a new head."""

from dataclasses import replace

from expctl.starters.experiment import Starter
from expctl.starters.pictures import PictureFolders
from expctl.starters.pretrained.base import SEARCH, Base
from expctl.starters.request import StarterRequest

_MINIBATCH = 8


def for_pictures(request: StarterRequest, base: Base) -> Starter:
    pictures = PictureFolders.of(request, base.pictures.stream)
    network = base.network(f"  h: dropout({base.conversion.blueprint.summary}, rate=0.1)\n")
    starter = pictures.starter(network, base.sgd(pictures.found.records, _MINIBATCH))
    return replace(starter, notes=[*starter.notes, base.save()], blocks=base.start, search=SEARCH)
