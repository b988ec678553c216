"""transformers' answers for `pretrained.py`: FOLDER TEXT NAME... writes FOLDER/<number>.npz."""

import sys
from pathlib import Path

import numpy as np
import torch
import transformers
from PIL import Image

NEW_TOKENS = 32


def answers(name, text, picture):
    config = transformers.AutoConfig.from_pretrained(name)
    kind = getattr(transformers, config.architectures[0])
    model, found = kind.from_pretrained(name, dtype=torch.float32).eval(), {}
    if model.main_input_name == "pixel_values":
        resnet = config.model_type == "resnet"
        kind = (
            transformers.ConvNextImageProcessorPil if resnet else transformers.ViTImageProcessorPil
        )
        prepare = kind.from_pretrained(name)
        inputs = prepare(picture, return_tensors="pt")["pixel_values"]
        raw = prepare(picture, do_rescale=False, do_normalize=False, return_tensors="pt")
        found["image"] = raw["pixel_values"][0].permute(1, 2, 0).float()
    else:
        inputs = transformers.AutoTokenizer.from_pretrained(name)(
            text, return_tensors="pt"
        ).input_ids
        found["tokens"] = inputs[0]
    hidden = model.base_model(inputs).last_hidden_state[0]
    found["hidden"] = hidden.permute(1, 2, 0) if hidden.ndim == 3 else hidden
    if model.base_model is not model:
        found["logits"] = model(inputs).logits[0]
    if model.can_generate():
        model.generation_config.eos_token_id = None
        longer = model.generate(inputs, do_sample=False, max_new_tokens=NEW_TOKENS)
        found["greedy"] = longer[0, inputs.shape[1] :]
    return {key: value.numpy() for key, value in found.items()}


if __name__ == "__main__":
    folder, text, *names = sys.argv[1:]
    with torch.no_grad(), Image.open(Path(folder, "picture.png")) as picture:
        for number, name in enumerate(names):
            np.savez(Path(folder, f"{number}.npz"), **answers(name, text, picture))
