import math
import struct
from pathlib import Path

import numpy as np
import pytest

from expctl.data.options import ReaderOptions
from expctl.data.source import Source


def sgd_with(configs, keys, *more):
    return configs.convert(configs.simple(), f"fit=[SGD=[{keys}]]", *more).experiment["sgd"]


def test_cntks_momentum_is_written_out(configs):
    assert sgd_with(configs, "") == {
        "max_epochs": 1,
        "learning_rate_per_sample": 0.1,
        "momentum": 0.9,
    }


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("minibatchSize = 16 : 32*2", {"minibatch_size": "16:32*2"}),
        ("momentumAsTimeConstant=0*2:600", {"momentum_time_constant": "0*2:600", "momentum": None}),
        ("momentumPerSample=0.99", {"momentum_time_constant": pytest.approx(-1 / math.log(0.99))}),
        ("useNAG=true", {"optimizer": "nesterov", "momentum": 0.9}),
        ("gradUpdateType=AdaGrad", {"optimizer": "adagrad", "momentum": None}),
        ("gradUpdateType=rmsProp;rms_wgt_inc=1.1", {"optimizer": "rmsprop", "rms_increase": 1.1}),
        ("clippingThresholdPerSample=1#INF", {"clip_threshold": None}),
        (
            "clippingThresholdPerSample=2;gradientClippingWithTruncation=false",
            {"clip_threshold": 2, "clip_by": "norm"},
        ),
        (
            "L1RegWeight=0.1;L2RegWeight=0.2;gaussianNoiseInjectStd=0.3",
            {"l1": 0.1, "l2": 0.2, "noise_std": 0.3},
        ),
        (
            "AutoAdjust=[autoAdjustLR=after;loadBestModel=false;UseEvalCriterionControlLR=true]",
            {
                "auto_adjust": {
                    "rate": "after_epoch",
                    "rollback": False,
                    "metric": "EvalClassificationError",
                }
            },
        ),
        (
            "minibatchSize=10;AutoAdjust=[autoAdjustLR=searchBeforeEpoch;numMiniBatch4LRSearch=7]",
            {"auto_adjust": {"rate": "before_epoch", "search_samples": 70}},
        ),
        (
            "ParallelTrain=[parallelizationMethod=BlockMomentumSGD;BlockMomentumSGD=[syncPeriod=99;resetSGDMomentum=false]]",
            {
                "parallel": {
                    "method": "block_momentum",
                    "block_size_per_rank": 99,
                    "reset_momentum": False,
                }
            },
        ),
    ],
)
def test_sgd(configs, keys, expected):
    sgd = sgd_with(configs, keys)
    assert {key: sgd.get(key) for key in expected} == expected


def test_parallel_keys_are_idle_when_parallel_train_is_false(configs):
    keys = "fit=[SGD=[ParallelTrain=[parallelizationMethod=DataParallelSGD]]]"
    imported = configs.convert(configs.simple(), keys, "parallelTrain=false")
    assert "parallel" not in imported.experiment["sgd"]
    assert "command line: ParallelTrain: no effect; parallelTrain is false" in imported.remarks


def test_batch_norm_can_be_spared_regularisation(configs):
    text = configs.brainscript("z = BatchNormalizationLayer {} (LinearLayer {2} (x))")
    keys = "fit=[SGD=[L2RegWeight=0.1;disableRegInBatchNormalization=true]]"
    learners = configs.convert(text, keys).experiment["sgd"]["learners"]
    assert learners == [{"parameters": ["*.scale", "*.bias"], "l2": 0}]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        (
            "fit=[SGD=[learningRatesPerMB=1]]",
            "x.cntk:7: learningRatesPerSample: as learning_rate_per_sample, give",
        ),
        ("fit=[SGD=[momentumPerMB=1.5]]", "momentumPerMB: as momentum, must be from 0 to below 1"),
        (
            "fit=[SGD=[ParallelTrain=[parallelizationMethod=DataParallelASGD]]]",
            "DataParallelASGD cannot be converted",
        ),
        (
            "fit=[SGD=[batchNormalizationBlendTimeConstant=5]]",
            "batchNormalizationBlendTimeConstant: cannot",
        ),
        ("fit=[reader=[readerType=Kaldi2Reader]]", "readerType: Kaldi2Reader cannot be converted"),
        ("fit=[reader=[input=[features=[dim=5]]]]", "features gives [5], but its input is [4]"),
        ("fit=[SimpleNetworkBuilder=[rnnType=NCELSTM]]", "rnnType: NCELSTM cannot be converted"),
        ("fit=[action=edit;editPath=x.mel]", "editPath: model editing (MEL) cannot be converted"),
        ("command=other", "command: there is no section other"),
    ],
)
def test_what_cannot_be_converted_is_named(configs, override, message):
    assert message in configs.refusal(configs.simple(), override)


def test_every_unused_key_is_listed_with_its_lines(configs):
    text = configs.simple().replace(
        "maxEpochs", "mystery = 1 ; keepCheckPointFiles = true ; maxEpochs"
    )
    assert configs.convert(text).remarks == [
        "x.cntk:7: keepCheckPointFiles: no effect; every epoch's model is kept",
        "x.cntk:7: mystery: no effect; nothing that was converted reads it",
    ]


def test_variables_become_interpolations(configs):
    overrides = ["Root=C:\\exp", "Data=$root$\\data", "n=3", "modelPath=$Out$/m.dnn"]
    overrides += ["fit=[SGD=[maxEpochs=$n$];reader=[file=$data$\\a.txt]]"]
    imported = configs.convert(configs.simple(), *overrides)
    experiment = imported.experiment
    assert experiment["vars"] == {
        "Root": "C:/exp",
        "Data": "${vars.Root}/data",
        "n": 3,
        "Out": "???",
    }
    assert experiment["reader"]["files"] == {"train": "${vars.Data}/a.txt"}
    assert experiment["sgd"]["max_epochs"] == "${vars.n}"
    assert experiment["model_path"] == "${vars.Out}/m.safetensors"
    assert imported.missing == ["Out"]


def test_a_number_in_a_path_keeps_its_spelling(configs):
    overrides = ["fold=07", "rate=1e-3", "n=2", "data=v$n$/$fold$", "modelPath=m$rate$.dnn"]
    overrides += ["fit=[SGD=[learningRatesPerSample=$rate$];reader=[file=$data$/a.txt]]"]
    experiment = configs.convert(configs.simple(), *overrides).experiment
    assert experiment["vars"] == {"n": 2, "data": "v${vars.n}/07", "rate": 0.001}
    assert experiment["model_path"] == "m1e-3.safetensors"
    assert experiment["sgd"]["learning_rate_per_sample"] == "${vars.rate}"


def test_text_that_looks_like_an_interpolation_stays_text(configs):
    experiment = configs.convert(configs.simple(), 'stderr="${oc.env:HOME}"').experiment
    assert experiment["stderr"] == "\\${oc.env:HOME}"


def test_commands_share_one_reader_and_a_block_holds_what_differs(configs):
    streams = "input=[features=[dim=4;format=dense;alias={}]]"
    reader = "reader=[readerType=CNTKTextFormatReader;file={};" + streams + "]"
    overrides = [
        "modelPath=m.dnn",
        "command=fit:a:b",
        f"a=[action=eval;modelPath=m.dnn.2;{reader.format('a.txt', 'features')}]",
        f"b=[action=write;outputPath=o;outputNodeNames=hlast;{reader.format('b.txt', 'F')}]",
    ]
    experiment = configs.convert(configs.simple(), *overrides).experiment
    assert experiment["reader"]["files"] == {"train": "data.txt", "test": "a.txt"}
    assert experiment["a"]["model_path"] == "m.epoch2.safetensors"
    assert experiment["b"]["output_nodes"] == ["HLast"]
    assert experiment["b"]["reader"] == {
        "streams": {"features": {"alias": "F"}},
        "files": {"test": "b.txt"},
    }


def test_a_block_that_is_not_listed_is_converted_or_left_with_the_reason(configs):
    blocks = ["modelPath=m", "dump=[action=dumpnode]", "mend=[action=edit;editPath=x.mel]"]
    imported = configs.convert(configs.simple(), *blocks)
    assert imported.experiment["dump"] == {"action": "dump_nodes"}
    assert "mend" not in imported.experiment
    assert any(
        "mend: not in command, and left out" in line and "MEL" in line for line in imported.remarks
    )


def test_sequence_ids_in_the_file_make_the_streams_sequences(configs):
    Path("data.txt").write_text(
        "0 |features 1 2 3 4 |labels 0 1\n0 |features 1 2 3 4 |labels 0 1\n"
    )
    streams = configs.convert(configs.simple()).experiment["reader"]["streams"]
    assert [stream["sequence"] for stream in streams.values()] == [True, True]


def with_reader(configs, text, reader):
    start = text.index("reader = [")
    return configs.convert(f"{text[:start]}reader = [ {reader} ]\n]").experiment


def test_image_transforms(configs):
    text = configs.brainscript("z = LinearLayer {2} (x)", "8:6:3")
    reader = """deserializers = ({ type = ImageDeserializer ; module = ImageReader ; file = map.txt
        input = { y = { labelDim = 2 } ; x = { transforms = (
            { type = Crop ; cropType = RandomSide ; sideRatio = 0.8:1.0 ; jitterType = UniRatio } :
            { type = Scale ; width = 8 ; height = 6 ; channels = 3 } :
            { type = Mean ; meanFile = mean.xml } : { type = Transpose } ) } } })"""
    picture = {
        "shape": [6, 8, 3],
        "bgr": True,
        "side_ratio": [0.8, 1],
        "crop": "random",
        "flip": True,
    }
    assert with_reader(configs, text, reader)["reader"]["streams"] == {
        "x": {**picture, "mean_file": "mean.xml"},
        "y": {"shape": [2], "categorical": True},
    }


def test_a_test_without_a_crop_does_not_inherit_one(configs):
    reader = """reader = [ readerType = ImageReader ; file = {} ; y = [ labelDim = 2 ]
        x = [ width = 8 ; height = 6 ; channels = 3 ; {} ] ]"""
    text = configs.brainscript("z = LinearLayer {2} (x)", "8:6:3")
    training = reader.format("a.txt", "cropType = randomSide ; sideRatio = 0.8")
    text = f"{text[: text.index('reader = [')]}{training} ]"
    overrides = ["modelPath=m", "command=fit:t", f"t=[action=test;{reader.format('b.txt', '')}]"]
    block = configs.convert(text, *overrides).experiment["t"]
    assert block["reader"] == {"streams": {"x": {"side_ratio": None, "crop": "center"}}}


def test_an_old_readers_minibatch_is_steps_times_utterances(configs):
    text = configs.simple().replace("maxEpochs", "minibatchSize = 20 ; maxEpochs")
    reader = """readerType = HTKMLFReader ; frameMode = false ; truncated = true
        nbruttsineachrecurrentiter = 4
        features = [ dim = 4 ; scpFile = a.scp ; contextWindow = 3 ]
        labels = [ labelDim = 2 ; mlfFile = a.mlf ; labelMappingFile = states ]"""
    experiment = with_reader(configs, text, reader)
    assert experiment["reader"]["files"] == {"train": {"scp": "a.scp", "mlf": "a.mlf"}}
    assert experiment["reader"]["streams"]["features"] == {
        "shape": [4],
        "context": [1, 1],
        "sequence": True,
    }
    assert (experiment["sgd"]["minibatch_size"], experiment["sgd"]["truncation_length"]) == (80, 20)


def test_uci_columns(configs):
    reader = """readerType = UCIFastReader ; file = a.txt ; randomize = None
        features = [ dim = 4 ; start = 1 ]
        labels = [ dim = 1 ; start = 0 ; labelDim = 2 ; labelMappingFile = names ]"""
    converted = with_reader(configs, configs.simple(), reader)["reader"]
    assert converted["shuffle"] is False
    assert converted["streams"] == {
        "features": {"shape": [4], "columns": [1, 2, 3, 4]},
        "labels": {
            "shape": [2],
            "columns": [0],
            "categorical": True,
            "label_mapping_file": "names",
        },
    }


@pytest.mark.parametrize(("start", "exclude"), [(2, None), (4, [2, 3])])
def test_a_table_as_wide_as_a_picture(configs, start, exclude):
    text = configs.brainscript("z = LinearLayer {2} (x)", "224:224:3")
    reader = f"""readerType = UCIFastReader ; file = a.txt
        x = [ dim = 150528 ; start = {start} ] ; y = [ dim = 2 ; start = 0 ]"""
    streams = with_reader(configs, text, reader)["reader"]["streams"]
    assert (streams["x"]["columns"], streams["x"].get("exclude")) == ("rest", exclude)
    assert streams["y"]["columns"] == [0, 1]


@pytest.mark.parametrize(
    ("z", "rates"),
    [
        ("RecurrentLSTMLayer {2} (x)", {"learning_rate": "0.8:0.4"}),
        (
            "BS.Sequences.Last (RecurrentLSTMLayer {2} (x))",
            {"learning_rate_per_sample": "0.1:0.05"},
        ),
    ],
)
def test_a_rate_per_minibatch_keeps_cntks_steps(configs, z, rates):
    text = configs.brainscript(f"t = DynamicAxis () ; z = {z}").replace(
        "learningRatesPerSample = 0.1", "learningRatesPerMB = 0.8:0.4 ; minibatchSize = 8"
    )
    if "Last" in z:
        text = text.replace("Input {4}", "Input {4, dynamicAxis = t}")
    sgd = configs.convert(text).experiment["sgd"]
    assert {key: value for key, value in sgd.items() if "rate" in key} == rates


def test_each_label_stream_reads_its_own_label_file(configs):
    text = configs.brainscript("k = Input {2} ; z = LinearLayer {2} (x) + k", "1")
    reader = """readerType = HTKMLFReader ; x = [ dim = 1 ; scpFile = a.scp ]
        y = [ labelDim = 2 ; mlfFile = y.mlf ] ; k = [ labelDim = 2 ; mlfFile = k.mlf ]"""
    Path("a.htk").write_bytes(struct.pack(">iiHh2f", 2, 100_000, 4, 9, 0.5, 1.5))
    Path("a.scp").write_text("a=a.htk[0,1]\n")
    for name, (first, second) in {"y": (0, 1), "k": (1, 0)}.items():
        Path(f"{name}.mlf").write_text(f'#!MLF!#\n"a.lab"\n0 1 s {first}\n1 2 s {second}\n.\n')
    source = Source(ReaderOptions(**with_reader(configs, text, reader)["reader"]), "float")
    data = source.open("train", source.describe("train", ["x", "y", "k"]))
    columns = data.take(np.arange(2))
    assert [columns[name].dense().argmax(axis=1).tolist() for name in "yk"] == [[0, 1], [1, 0]]
