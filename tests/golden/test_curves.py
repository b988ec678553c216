import json

import pytest

from tests.golden import record

STORED = json.loads(record.STORED.read_text())


@pytest.mark.slow
@pytest.mark.parametrize("name", record.RUNS)
def test_a_training_gives_what_it_gave_before(name, tmp_path):
    """Bit for bit on a machine like the one that recorded it, and closely on any other."""
    now, before = record.outcome(name, tmp_path), STORED["runs"][name]
    assert now["ce"] == pytest.approx(before["ce"], rel=2e-3)
    if record.machine() == STORED["machine"]:
        assert now == before
