"""Making runs fit to be stored: small, and with no word of the machine that made them."""

import json
import shutil
from pathlib import Path


def tidy(scratch):
    for pattern in ("logs", "tensorboard", "report.html", ".lock"):
        for path in list(Path().rglob(pattern)):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    for pattern in ("*.checkpoints", "*.epoch*"):
        for path in list(Path("whole").rglob(pattern)):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    for path in Path().rglob("provenance.json"):
        facts = json.loads(path.read_text())
        facts["hardware"] |= {"host": "host", "processor": "processor"}
        facts["versions"]["system"] = "Linux"
        path.write_text(json.dumps(facts, indent=1) + "\n")
    for path in [*Path().rglob("*.json*"), *Path().rglob("*.yaml"), *Path().rglob("*.csv")]:
        path.write_text(path.read_text().replace(scratch, "/lab"))
