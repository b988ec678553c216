"""`expctl import` of pretrained models. Nothing is downloaded."""

import json
from pathlib import Path

import huggingface_hub
import ml_dtypes
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file
from scipy.special import log_softmax, softmax

import expctl
from expctl.core.errors import ExpctlError
from expctl.data.encoders.tokens.encoder import tokenizer_of
from expctl.graph.model import load_model
from tests.huggingface import tiny_models as tiny
from tests.huggingface.tiny_models import write_model

TOKENS = [4, 5, 9, 6, 10]


def imported(cli):
    cli("import", "tiny", "-o", "m.yaml")
    return expctl.load_model("m.safetensors")


def change(name, **keys):
    file = Path("tiny", name)
    file.write_text(json.dumps((json.loads(file.read_text()) if file.exists() else {}) | keys))


def tokens_of(cli, text):
    cli("import", "tiny")
    return tokenizer_of(load_model("tiny.safetensors").streams["tokens"]).encode([text])[0]


@pytest.mark.parametrize("family", tiny.MODELS)
def test_a_family_gives_the_values_of_its_formulas(cli, family):
    tensors, pictures = write_model(family), family in (tiny.vit, tiny.resnet)
    inputs = {"image": tiny.PICTURE[None]} if pictures else {"tokens": [np.array(TOKENS)]}
    found = imported(cli).predict(inputs, ["hidden", "logits"])
    hidden, logits = family(tensors, tiny.PICTURE if pictures else TOKENS)
    for name, wanted in {"hidden": hidden, "logits": logits}.items():
        np.testing.assert_allclose(found[name][0], wanted, atol=2e-5 * np.abs(wanted).max())
    assert len(Path("m.yaml").read_text().splitlines()) < 55


def test_a_classifier_takes_text_and_names_its_classes(cli):
    tensors = write_model(tiny.bert)
    (row,) = imported(cli).predict_records([{"tokens": "The cats sat."}]).to_pylist()
    shares = softmax(tiny.bert(tensors, [2, *TOKENS, 3])[1])
    assert [row[f"logits.{name}"] for name in tiny.CLASSES.values()] == pytest.approx(shares, 1e-4)
    assert row["logits"] == tiny.CLASSES[str(shares.argmax())]


def test_a_classifier_takes_a_picture(cli):
    tensors = write_model(tiny.resnet)
    Image.fromarray(tiny.PICTURE).save("one.png")
    (row,) = imported(cli).predict_records("one.png").to_pylist()
    assert row["logits.yes"] == pytest.approx(
        softmax(tiny.resnet(tensors, tiny.PICTURE)[1])[1], 1e-3
    )


def test_a_picture_is_scaled_and_then_cropped_as_its_processor_does(cli):
    tensors = write_model(tiny.resnet)
    processor = {"feature_extractor_type": "ConvNextFeatureExtractor", "crop_pct": 0.8}
    change("preprocessor_config.json", **processor)
    photo = Image.fromarray(np.random.default_rng(1).integers(256, size=(31, 47, 3), dtype="u1"))
    photo.save("one.png")
    seen = np.asarray(photo.resize((30, 20), Image.Resampling.BICUBIC))[2:18, 7:23]
    table = imported(cli).predict_records("one.png", ["hidden"])
    found = [value for name, value in table.to_pylist()[0].items() if name.startswith("hidden.")]
    np.testing.assert_allclose(found, tiny.resnet(tensors, seen)[0].ravel(), atol=1e-3)


def test_the_settings_of_a_tokenizer_overrule_its_file(cli):
    write_model(tiny.bert)
    cli("import", "tiny", "-o", "m.yaml")
    assert json.loads(Path("m.tokenizer.json").read_text())["normalizer"]["lowercase"]
    Path("m.tokenizer.json").rename("tiny/tokenizer.json")
    change("tokenizer_config.json", do_lower_case=False)
    assert tokens_of(cli, "The cat") == [1, 5]


def test_tokens_that_were_added_to_a_list_stay_whole(cli):
    write_model(tiny.bert)
    Path("tiny/vocab.txt").write_text("\n".join([*tiny.WORDS[:8], "[E1]"]))
    change("special_tokens_map.json", additional_special_tokens=["[E1]"])
    change("added_tokens.json", covid=9)
    change("tokenizer_config.json", added_tokens_decoder={"10": {"content": "<q>"}})
    assert tokens_of(cli, "[E1] the Covid <q>") == [8, 4, 9, 10]


def test_a_tokenizer_s_own_marks_come_before_the_usual_ones(cli):
    write_model(tiny.bert)
    Path("tiny/vocab.txt").write_text("\n".join([*tiny.WORDS[:-1], "<|endoftext|>"]))  # as RoBERTa
    cli("import", "tiny")
    assert tokenizer_of(load_model("tiny.safetensors").streams["tokens"]).usual_marks() == [
        "[CLS]",
        "[SEP]",
    ]


def test_llama_refuses_a_prompt_past_its_positions_and_slides_its_context(cli):
    tensors = write_model(tiny.llama, max_position_embeddings=4)
    model, tokens = imported(cli), TOKENS[:3]
    with pytest.raises(ExpctlError, match="has 5 tokens, but the model has 4 positions"):
        model.generate(TOKENS)
    (found,), total = model.generate(tokens, max_length=4, end=False), 0
    for token in found.tokens:
        total += log_softmax(tiny.llama(tensors, tokens[-4:])[1][-1])[token]
        tokens = [*tokens, token]
    assert found.log_probability == pytest.approx(total, 1e-4)


def test_each_of_a_model_s_ends_ends_a_text(cli):
    likeliest = int(tiny.gpt2(write_model(tiny.gpt2), TOKENS)[1][-1].argmax())
    change("generation_config.json", eos_token_id=[(likeliest + 1) % 11, likeliest])
    model = imported(cli)
    assert model.generate(TOKENS, max_length=1)[0].tokens == []
    assert model.generate(TOKENS, max_length=1, end=False)[0].tokens == [likeliest]


def test_a_head_that_is_said_to_be_tied_must_be(cli):
    tensors = write_model(tiny.gpt2)
    words = tensors["transformer.wte.weight"]
    save_file(tensors | {"lm_head.weight": words + 1}, "tiny/model.safetensors")
    assert "tie_word_embeddings" in cli("import", "tiny", status=2).err
    save_file(tensors | {"lm_head.weight": words.copy()}, "tiny/model.safetensors")
    change("model.safetensors.index.json", weight_map={"lm_head.weight": "stale.safetensors"})
    cli("import", "tiny")


@pytest.mark.parametrize(
    ("family", "file", "keys"),
    [
        (tiny.bert, "tokenizer_config.json", {"truncation_side": "left"}),
        (tiny.bert, "config.json", {"tokenizer_class": "BertJapaneseTokenizer"}),
        (tiny.bert, "added_tokens.json", {"covid": "nine"}),
        (tiny.bert, "adapter_config.json", {}),
        (tiny.bert, "config_sentence_transformers.json", {"default_prompt_name": "query"}),
        (tiny.llama, "config.json", {"is_causal": False}),
        (tiny.vit, "preprocessor_config.json", {"image_processor_type": "CLIPImageProcessor"}),
    ],
)
def test_what_would_give_other_answers_than_transformers_is_refused(cli, family, file, keys):
    write_model(family)
    change(file, **keys)
    assert file in cli("import", "tiny", status=2).err


def test_the_experiment_scores_a_language_model_on_each_next_token(cli):
    tensors = write_model(tiny.gpt2)
    imported(cli)
    Path("text.txt").write_text("the cat sat\n")
    cli("m.yaml", "command=test", "reader.files.test=text.txt", "run_dir=out")
    wanted = -log_softmax(tiny.gpt2(tensors, [4, 5, 6])[1], -1)[range(3), [5, 6, 10]].mean()
    assert expctl.load_run("out")["test"].metrics["ce"] == pytest.approx(wanted, 1e-4)


def test_sixteen_bits_shards_and_the_spelling_of_transformers_5_give_the_same_model(cli):
    rope = {"rope_parameters": {"rope_type": "default", "rope_theta": 50}, "rope_theta": 1}
    tensors = write_model(tiny.llama, dtype=ml_dtypes.bfloat16, **rope)
    Path("tiny/model.safetensors").unlink()
    shards = {name: f"part{n % 2}.safetensors" for n, name in enumerate(tensors)}
    for file in set(shards.values()):
        save_file({name: tensors[name] for name in shards if shards[name] == file}, f"tiny/{file}")
    Path("tiny/model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    cli("import", "tiny")
    assert "base: 50\n" in Path("tiny.yaml").read_text()
    found = load_model("tiny.safetensors").tensors["blocks.1.down.W"]
    assert found.dtype == np.float32
    assert (found == tensors["model.layers.1.mlp.down_proj.weight"].astype("f4").T).all()


@pytest.mark.parametrize(
    ("family", "changes", "says"),
    [
        (tiny.bert, {"model_type": "t5"}, "the family t5 is not implemented"),
        (tiny.bert, {"auto_map": {"AutoModel": "mine.Model"}}, "remote code"),
        (tiny.bert, {"position_embedding_type": "relative_key"}, "position_embedding_type"),
        (tiny.bert, {"hidden_act": "mish"}, 'hidden_act: "mish"'),
        (tiny.bert, {"architectures": ["BertForQuestionAnswering"]}, "BertForQuestionAnswering"),
        (tiny.bert, {"num_hidden_layers": 1}, "bert.encoder.layer.1."),
        (tiny.bert, {"num_hidden_layers": 3}, "lack encoder.layer.2."),
        (tiny.bert, {"intermediate_size": 5}, "does not fit"),
        (tiny.gpt2, {"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx"),
        (tiny.llama, {"rope_scaling": {"type": "linear", "factor": 2}}, "rope_scaling.type"),
        (tiny.llama, {"rope_parameters": {"rope_type": "yarn"}}, "yarn"),
        (tiny.llama, {"quantization_config": {"bits": 4}}, "quantization_config"),
        (tiny.bert, {"vocab_size": 2**31}, "vocab_size: 2147483648"),
        (tiny.resnet, {"hidden_sizes": [8, 10**400]}, "less than or equal to 16777216"),
        (tiny.resnet, {"num_channels": 2**24}, "its input has a shape that cannot be read"),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(cli, family, changes, says):
    write_model(family, **changes)
    assert says in cli("import", "tiny", status=2).err
    assert [path.name for path in Path().iterdir()] == ["tiny"]


def test_pickled_weights_are_refused(cli):
    write_model(tiny.bert)
    Path("tiny/model.safetensors").rename("tiny/pytorch_model.bin")
    assert "pytorch_model.bin; pickled" in cli("import", "tiny", status=2).err


def test_no_file_is_overwritten(cli):
    write_model(tiny.bert)
    assert "exists" in cli("import", "tiny", "-o", "tiny/model.yaml", status=2).err


def test_a_model_of_the_hub_remembers_its_revision(cli, monkeypatch):
    write_model(tiny.bert, "snapshots/abc123")
    revisions = []

    def download(repository, revision, allow_patterns):
        revisions.append(revision)
        return "snapshots/abc123"

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    cli("import", "hf:lab/small@v2")
    assert revisions == ["v2", "abc123"]
    assert load_model("small.safetensors").pretrained == "hf:lab/small@abc123"


def test_with_no_network_the_message_says_how_to_give_a_folder(cli, monkeypatch):
    def download(*_arguments, **_keys):
        raise ConnectionError("no route")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    assert "--local-dir FOLDER" in cli("import", "hf:lab/small", status=2).err
