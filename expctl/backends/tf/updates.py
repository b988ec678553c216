"""Update rules: pure functions from a weight, its summed gradient and its slots to the next ones.

Every slot starts at zero, so zeroing the slots resets a rule. Rates and other numbers are
arguments (`expctl.core.updates.Coefficients`), so a new value compiles nothing.
"""

from collections.abc import Callable

import tensorflow as tf

from expctl.core.updates import Coefficients, Rule

Slots = dict[str, tf.Tensor]
Step = tuple[tf.Tensor, Slots]
"""What to subtract from the weight, and the next slots."""


def sgd(g: tf.Tensor, slots: Slots, c: Coefficients, rule: Rule) -> Step:
    """v = m·v + (1 − m)·η·g; the step is v, or with Nesterov m·v + (1 − m)·η·g."""
    push = c.gain * c.rate * g
    if not rule.momentum:
        return push, {}
    v = c.momentum * slots["velocity"] + push
    return c.momentum * v + push if rule.optimizer == "nesterov" else v, {"velocity": v}


def _multiplied(g: tf.Tensor, multiplier: tf.Tensor, c: Coefficients, rule: Rule) -> tf.Tensor:
    return (c.rate / tf.reduce_mean(multiplier) if rule.normalize else c.rate) * multiplier * g


def adagrad(g: tf.Tensor, slots: Slots, c: Coefficients, rule: Rule) -> Step:
    """a += g²; the step is η·g/√a, over the mean of 1/√a."""
    a = slots["squares"] + tf.square(g)
    return _multiplied(g, tf.math.rsqrt(a + 1e-16), c, rule), {"squares": a}


def rmsprop(g: tf.Tensor, slots: Slots, c: Coefficients, rule: Rule) -> Step:
    """CNTK's RmsProp: a running mean of g², and a factor that grows while g keeps its sign."""
    fresh = tf.equal(slots["count"], 0)
    a = c.rms_gamma * tf.where(fresh, tf.square(g), slots["squares"]) + (
        1 - c.rms_gamma
    ) * tf.square(g)
    d = tf.where(fresh, tf.constant(0.02, g.dtype), slots["factor"])
    grown, shrunk = (
        tf.minimum(d * c.rms_increase, c.rms_max),
        tf.maximum(d * c.rms_decrease, c.rms_min),
    )
    d = tf.where(slots["sign"] * g > 0, grown, shrunk)
    step = _multiplied(g, d * tf.math.rsqrt(a + 1e-6), c, rule)
    return step, {"squares": a, "factor": d, "sign": tf.sign(g), "count": slots["count"] + 1}


def fsadagrad(g: tf.Tensor, slots: Slots, c: Coefficients, _rule: Rule) -> Step:
    """g is scaled by √(k/a), at most 10, for running means k of n and a of g²; then momentum."""
    k = slots["count"] + c.variance_share * (c.samples - slots["count"])
    a = slots["squares"] + c.variance_share * (tf.square(g) - slots["squares"])
    scale = tf.where(a > 0, tf.minimum(c.target_denominator * tf.sqrt(k / a), 10), 1)
    v = c.momentum * slots["velocity"] + c.gain * scale * g
    return c.rate * v, {"count": k, "squares": a, "velocity": v}


def adam(g: tf.Tensor, slots: Slots, c: Coefficients, _rule: Rule) -> Step:
    """Kingma and Ba's rule, on the mean gradient."""
    g, t = g * (1 / c.terms), slots["count"] + 1
    m = c.beta1 * slots["velocity"] + (1 - c.beta1) * g
    a = c.beta2 * slots["squares"] + (1 - c.beta2) * tf.square(g)
    deviation = tf.sqrt(a) * tf.math.rsqrt(1 - c.beta2**t) + c.epsilon
    return c.step_size / (1 - c.beta1**t) * m / deviation, {"count": t, "velocity": m, "squares": a}


def adadelta(g: tf.Tensor, slots: Slots, c: Coefficients, _rule: Rule) -> Step:
    """Zeiler's rule, on the mean gradient."""
    g = g * (1 / c.terms)
    a = c.rho * slots["squares"] + (1 - c.rho) * tf.square(g)
    delta = g * tf.sqrt(slots["steps"] + c.epsilon) * tf.math.rsqrt(a + c.epsilon)
    x = c.rho * slots["steps"] + (1 - c.rho) * tf.square(delta)
    return c.step_size * delta, {"squares": a, "steps": x}


_RULES: dict[str, Callable[[tf.Tensor, Slots, Coefficients, Rule], Step]] = {
    "sgd": sgd,
    "nesterov": sgd,
    "adagrad": adagrad,
    "rmsprop": rmsprop,
    "fsadagrad": fsadagrad,
    "adam": adam,
    "adadelta": adadelta,
}


def with_terms(c: Coefficients, rule: Rule, terms: tf.Tensor) -> Coefficients:
    """The coefficients for a criterion that was summed over `terms` values, and not n samples.

    A rate on the mean becomes η·n/terms. Without terms there is no gradient, and nothing changes.
    """
    apart = (terms > 0) & tf.not_equal(terms, c.samples)
    rate = tf.where(apart, c.rate * c.samples / terms, c.rate) if rule.rate_on_mean else c.rate
    return c._replace(terms=tf.where(apart, terms, c.samples), rate=rate)


def update(
    w: tf.Tensor, g: tf.Tensor, slots: Slots, c: Coefficients, rule: Rule, seed: tf.Tensor
) -> tuple[tf.Tensor, Slots]:
    """Clip, add L2, decay, step, add noise, shrink by L1: CNTK's order."""
    if rule.clip_by == "value":
        g = tf.clip_by_value(g, -c.clip, c.clip)
    elif rule.clip_by == "norm":
        g *= tf.minimum(c.clip * tf.math.rsqrt(tf.reduce_sum(tf.square(g))), 1)
    if rule.l2:
        g += c.l2 * w
    if rule.weight_decay:
        w *= 1 - c.step_size * c.weight_decay
    step, slots = _RULES[rule.optimizer](g, slots, c, rule)
    w -= step
    if rule.noise:
        w += c.noise_std * tf.random.stateless_normal(w.shape, seed, dtype=w.dtype, alg="philox")
    if rule.l1:
        w = tf.sign(w) * tf.maximum(tf.abs(w) - c.rate * c.l1, 0)
    return w, slots
