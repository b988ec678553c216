def test_help(cli):
    text = cli("--help").out
    assert all(
        word in text for word in ("--multirun", "rerun", "fashion_mlp", "adamw", "dump_nodes")
    )
    assert "sgd.early_stopping.patience  (integer; default 3)" in cli("--help", "sgd").out
    assert "write.format.type  (real, category, sparse" in cli("-h", "write").out
    assert cli("--help", "lstm").out.startswith("lstm(x, dim, reverse=false")
    assert "did you mean lstm?" in cli("--help", "lstn", status=2).err
    assert "submitit_slurm" in cli("--hydra-help").out
