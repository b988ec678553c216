"""Random draws. A served record has no place in a data set, so each call draws anew."""

from typing import Any

from expctl.backends.onnx.site import Site, Tensor, translates


@translates("draw", "draw_along")
def draw(site: Site, *_x: Tensor, normal: bool, **_attrs: Any) -> str:
    w, shape = site.write, site.node.known_shape
    zeros = Tensor(w("Expand", 0.0, list(shape)), shape, 0)
    return w("RandomNormalLike" if normal else "RandomUniformLike", site.filled(zeros))
