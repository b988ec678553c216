"""Tiny random models in transformers' layout, each computed in NumPy by its published formulas.

A reference draws a tensor when it first needs it, so it also makes the model's files.
"""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from scipy.special import erf, softmax

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "the", "cat", "sat", "on", "mat", "##s", "."]
SIZE, INNER, LAYERS, HEADS, POSITIONS = 8, 12, 2, 2, 16
CLASSES = {"0": "no", "1": "yes", "2": "maybe"}
MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.3, 0.25]


class Tensors(dict):
    def draw(self, name, *shape):
        if name not in self:
            values = np.random.default_rng(len(self)).normal(0, 0.5, shape)
            self[name] = (np.abs(values) + 0.5 if "var" in name else values).astype("f4")
        return self[name].astype(float)

    def linear(self, name, x, n, bias=True):
        y = x @ self.draw(f"{name}.weight", n, x.shape[-1]).T
        return y + self.draw(f"{name}.bias", n) if bias else y

    def conv1d(self, name, x, n):
        return x @ self.draw(f"{name}.weight", x.shape[-1], n) + self.draw(f"{name}.bias", n)

    def norm(self, name, x, epsilon=1e-12):
        y = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon)
        return y * self.draw(f"{name}.weight", SIZE) + self.draw(f"{name}.bias", SIZE)

    def rms(self, name, x):
        return (
            x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-6) * self.draw(f"{name}.weight", SIZE)
        )

    def conv(self, name, x, n, side, stride, pad):
        kernel = self.draw(f"{name}.weight", n, x.shape[-1], side, side)
        return np.einsum("yxcij,ocij->yxo", windows(x, side, stride, pad, 0), kernel)

    def unit(self, name, x, n, side, stride=1):
        y = self.conv(f"{name}.convolution", x, n, side, stride, side // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        mean, variance, scale, bias = (self.draw(f"{name}.normalization.{p}", n) for p in parts)
        return (y - mean) / np.sqrt(variance + 1e-5) * scale + bias


def windows(x, side, stride, pad, filling):
    padded = np.pad(x, [(pad, pad), (pad, pad), (0, 0)], constant_values=filling)
    return np.lib.stride_tricks.sliding_window_view(padded, (side, side), (0, 1))[
        ::stride, ::stride
    ]


def relu(x):
    return np.maximum(x, 0)


def gelu(x):
    return x * (1 + erf(x / 2**0.5)) / 2


def attend(q, k, v, causal=False):
    q, k, v = (x.reshape(len(x), -1, SIZE // HEADS) for x in (q, k, v))
    k, v = (x.repeat(HEADS // x.shape[1], axis=1) for x in (k, v))
    scores = np.einsum("qhd,khd->hqk", q, k) / np.sqrt(SIZE // HEADS)
    scores += np.triu(np.full(scores.shape[1:], -1e30), 1) * causal
    return np.einsum("hqk,khd->qhd", softmax(scores, -1), v).reshape(len(q), SIZE)


def turned(x, base):
    heads, half = x.reshape(len(x), -1, SIZE // HEADS), SIZE // HEADS // 2
    angles = np.arange(len(x))[:, None, None] * base ** (-np.arange(half) / half)
    pairs = (heads[..., :half] + 1j * heads[..., half:]) * np.exp(1j * angles)
    return np.concatenate([pairs.real, pairs.imag], -1).reshape(x.shape)


def gpt2(t, tokens):
    words = t.draw("transformer.wte.weight", len(WORDS), SIZE)
    x = words[tokens] + t.draw("transformer.wpe.weight", POSITIONS, SIZE)[: len(tokens)]
    for at in (f"transformer.h.{n}" for n in range(LAYERS)):
        qkv = t.conv1d(f"{at}.attn.c_attn", t.norm(f"{at}.ln_1", x, 1e-5), 3 * SIZE)
        x = x + t.conv1d(f"{at}.attn.c_proj", attend(*np.split(qkv, 3, -1), True), SIZE)
        u = t.conv1d(f"{at}.mlp.c_fc", t.norm(f"{at}.ln_2", x, 1e-5), 4 * SIZE)
        u = u * (1 + np.tanh(np.sqrt(2 / np.pi) * (u + 0.044715 * u**3))) / 2
        x = x + t.conv1d(f"{at}.mlp.c_proj", u, SIZE)
    hidden = t.norm("transformer.ln_f", x, 1e-5)
    return hidden, hidden @ words.T


def llama(t, tokens):
    x = t.draw("model.embed_tokens.weight", len(WORDS), SIZE)[tokens]
    for at in (f"model.layers.{n}" for n in range(LAYERS)):
        y, sizes = t.rms(f"{at}.input_layernorm", x), {"q": SIZE, "k": SIZE // 2, "v": SIZE // 2}
        q, k, v = (t.linear(f"{at}.self_attn.{p}_proj", y, n, False) for p, n in sizes.items())
        mixed = attend(turned(q, 50), turned(k, 50), v, True)
        x = x + t.linear(f"{at}.self_attn.o_proj", mixed, SIZE, False)
        y = t.rms(f"{at}.post_attention_layernorm", x)
        gate, up = (t.linear(f"{at}.mlp.{p}_proj", y, INNER, False) for p in ("gate", "up"))
        x = x + t.linear(f"{at}.mlp.down_proj", gate / (1 + np.exp(-gate)) * up, SIZE, False)
    hidden = t.rms("model.norm", x)
    return hidden, t.linear("lm_head", hidden, len(WORDS), False)


def encoder(t, top, tokens, layers, names, first=0, types=True):
    x = t.draw(f"{top}.embeddings.word_embeddings.weight", len(WORDS), SIZE)[tokens]
    x += t.draw(f"{top}.embeddings.position_embeddings.weight", POSITIONS, SIZE)[first:][: len(x)]
    x += t.draw(f"{top}.embeddings.token_type_embeddings.weight", 2, SIZE)[0] if types else 0
    x = t.norm(f"{top}.embeddings.LayerNorm", x)
    for n in range(LAYERS):
        *qkv, out, norm1, up, down, norm2 = (f"{top}.{layers}.{n}.{name}" for name in names.split())
        x = t.norm(norm1, x + t.linear(out, attend(*(t.linear(p, x, SIZE) for p in qkv)), SIZE))
        x = t.norm(norm2, x + t.linear(down, gelu(t.linear(up, x, INNER)), SIZE))
    return x


BERT = """attention.self.query attention.self.key attention.self.value attention.output.dense
attention.output.LayerNorm intermediate.dense output.dense output.LayerNorm"""
DISTILBERT = """attention.q_lin attention.k_lin attention.v_lin attention.out_lin sa_layer_norm
ffn.lin1 ffn.lin2 output_layer_norm"""


def bert(t, tokens):
    hidden = encoder(t, "bert", tokens, "encoder.layer", BERT)
    return hidden, t.linear(
        "classifier", np.tanh(t.linear("bert.pooler.dense", hidden[0], SIZE)), 3
    )


def distilbert(t, tokens):
    hidden = encoder(t, "distilbert", tokens, "transformer.layer", DISTILBERT, types=False)
    return hidden, t.linear("classifier", hidden, 3)


def roberta(t, tokens):
    hidden = encoder(t, "roberta", tokens, "encoder.layer", BERT, first=2)
    y = t.norm("lm_head.layer_norm", gelu(t.linear("lm_head.dense", hidden, SIZE)))
    words = t["roberta.embeddings.word_embeddings.weight"]
    return hidden, y @ words.T + t.draw("lm_head.bias", len(WORDS))


def vit(t, image):
    at = "vit.embeddings.patch_embeddings.projection"
    x = t.conv(at, (image / 255 - MEAN) / STD, SIZE, 4, 4, 0) + t.draw(f"{at}.bias", SIZE)
    x = np.concatenate([t.draw("vit.embeddings.cls_token", 1, 1, SIZE)[0], x.reshape(-1, SIZE)])
    x += t.draw("vit.embeddings.position_embeddings", 1, len(x), SIZE)[0]
    for at in (f"vit.encoder.layer.{n}" for n in range(LAYERS)):
        y = t.norm(f"{at}.layernorm_before", x)
        qkv = (
            t.linear(f"{at}.attention.attention.{p}", y, SIZE) for p in ("query", "key", "value")
        )
        x = x + t.linear(f"{at}.attention.output.dense", attend(*qkv), SIZE)
        y = t.linear(f"{at}.intermediate.dense", t.norm(f"{at}.layernorm_after", x), INNER)
        x = x + t.linear(f"{at}.output.dense", gelu(y), SIZE)
    hidden = t.norm("vit.layernorm", x)
    return hidden, t.linear("classifier", hidden[0], 3)


def resnet(t, image):
    x = relu(t.unit("resnet.embedder.embedder", (image / 255 - MEAN) / STD, 4, 7, 2))
    x = windows(x, 3, 2, 1, -np.inf).max((-1, -2))
    for stage, layer, width, stride in ((0, 0, 8, 1), (1, 0, 16, 2), (1, 1, 16, 1)):
        at = f"resnet.encoder.stages.{stage}.layers.{layer}"
        y = relu(t.unit(f"{at}.layer.0", x, width // 4, 1))
        y = t.unit(
            f"{at}.layer.2", relu(t.unit(f"{at}.layer.1", y, width // 4, 3, stride)), width, 1
        )
        x = relu(y + (x if layer else t.unit(f"{at}.shortcut", x, width, 1, stride)))
    return x, t.linear("classifier.1", x.mean((0, 1)), 3)


USUAL = {"hidden_size": SIZE, "intermediate_size": INNER, "num_hidden_layers": LAYERS}
USUAL |= {"num_attention_heads": HEADS, "max_position_embeddings": POSITIONS}
MODELS = {
    gpt2: (
        "GPT2LMHeadModel",
        {"n_embd": SIZE, "n_layer": LAYERS, "n_head": HEADS, "n_positions": POSITIONS},
    ),
    llama: ("LlamaForCausalLM", dict(USUAL, num_key_value_heads=1, rope_theta=50)),
    bert: ("BertForSequenceClassification", USUAL),
    roberta: ("RobertaForMaskedLM", USUAL),
    distilbert: (
        "DistilBertForTokenClassification",
        dict(USUAL, dim=SIZE, hidden_dim=INNER, n_layers=LAYERS, n_heads=HEADS),
    ),
    vit: ("ViTForImageClassification", dict(USUAL, image_size=16, patch_size=4)),
    resnet: (
        "ResNetForImageClassification",
        {"embedding_size": 4, "hidden_sizes": [8, 16], "depths": [1, 2]},
    ),
}
PICTURE = np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8)


def write_model(family, folder="tiny", dtype="f4", **changes):
    """Write a family's model as a folder, and give its tensors."""
    folder, tensors, pictures = Path(folder), Tensors(), family in (vit, resnet)
    family(tensors, PICTURE if pictures else [0])
    tensors.update({name: value.astype(dtype) for name, value in tensors.items()})
    architecture, keys = MODELS[family]
    config = {"model_type": family.__name__, "architectures": [architecture], "id2label": CLASSES}
    config |= {"vocab_size": len(WORDS), "eos_token_id": WORDS.index("."), **keys, **changes}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    save_file(tensors, folder / "model.safetensors")
    if pictures:
        preprocessing = {"size": 16, "image_mean": MEAN, "image_std": STD}
        (folder / "preprocessor_config.json").write_text(json.dumps(preprocessing))
    elif family in (gpt2, llama):
        words = {"type": "WordLevel", "unk_token": "[UNK]"}
        words["vocab"] = {word: number for number, word in enumerate(WORDS)}
        tokenizer = {"version": "1.0", "pre_tokenizer": {"type": "WhitespaceSplit"}, "model": words}
        (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    else:
        (folder / "vocab.txt").write_text("\n".join(WORDS) + "\n")
    return tensors
