"""The transforms of the image reader and deserializer."""

from typing import Any

from expctl.importers.cntk.classic import Section, Value
from expctl.importers.cntk.experiment.keys import Keys

_ORDER = ("Crop", "Scale", "Color", "Intensity", "Mean", "Transpose", "Cast")
_CROPS = {"center": False, "randomSide": True, "randomArea": True}
_PLANAR = {"nchw": True, "cudnn": True, "nhwc": False, "legacy": False}
RATIOS = {"side_ratio", "area_ratio"}
NEED_RATIO = {"crop", "aspect_ratio"}
TRAINING_ONLY = ("crop", "flip", "aspect_ratio", "brightness", "contrast", "saturation")


def picture_keys(keys: Keys) -> bool:
    """Fill in a stream of pictures; give whether CNTK turns them into planes."""
    section, listed = keys.section, keys.section.own("transforms")
    if listed is None:
        layout = section.find("mbFormat")
        steps = dict.fromkeys(_ORDER, section)
        planar = layout.choice(_PLANAR) if layout else True
    else:
        transforms = listed.sections(section)
        kinds = [step.need("type").choice({kind: kind for kind in _ORDER}) for step in transforms]
        if kinds != [kind for kind in _ORDER if kind in kinds] or "Scale" not in kinds:
            raise listed.error(f"must hold a Scale, and keep to the order {', '.join(_ORDER)}")
        steps, planar = dict(zip(kinds, transforms, strict=True)), "Transpose" in kinds
    _scale(keys, steps["Scale"])
    if "Crop" in steps:
        _crop(keys, steps["Crop"])
    if "Color" in steps:
        radii = {f"{name}Radius": name for name in ("brightness", "contrast", "saturation")}
        keys.take(radii, lambda value: value.number() or None, steps["Color"])
    if "Intensity" in steps:
        Keys(steps["Intensity"], keys.variables).refuse(
            "there is no such noise", intensityStdDev="0"
        )
    if "Mean" in steps:
        keys.take({"meanFile": "mean_file"}, keys.variables.path, steps["Mean"])
    return planar


def _scale(keys: Keys, section: Section) -> None:
    keys["shape"] = [
        keys.variables.number(section.need(key)) for key in ("height", "width", "channels")
    ]
    section.find("grayscale")  # Counts as used: `channels` says the same.
    if section.need("channels").number() == 3:
        keys["bgr"] = True
    modes = {"fill": None, "crop": "crop", "pad": "pad"}
    keys.take({"scaleMode": "scale_mode"}, lambda value: value.choice(modes), section)
    kinds = {"linear": None, **{kind: kind for kind in ("nearest", "cubic", "lanczos")}}
    keys.take({"interpolations": "interpolation"}, lambda value: value.choice(kinds), section)
    if keys.get("scale_mode") == "pad":
        Keys(section, keys.variables).refuse("padding repeats the border", padValue="-1")


def _crop(keys: Keys, section: Section) -> None:
    kind, jitter = section.find("cropType"), section.find("jitterType")
    random = kind.choice(_CROPS) if kind else False
    varies = jitter.choice({"none": False, "uniRatio": True}) if jitter else False

    def ratio(value: Value) -> Any:
        bounds = value.numbers()
        return bounds if varies and len(set(bounds)) > 1 else bounds[0] or None

    Keys(section, keys.variables).refuse("give sideRatio", cropSize="0")
    ratios = {"sideRatio": "side_ratio", "areaRatio": "area_ratio", "aspectRatio": "aspect_ratio"}
    keys.take(ratios, ratio, section)
    if random and keys.keys() & RATIOS:
        keys["crop"] = "random"
    if section.flag("hflip", random):
        keys["flip"] = True
