"""python -m fuzz TARGET [libFuzzer options], such as -max_total_time=60. It needs atheris."""

import sys
import tempfile
from pathlib import Path

import atheris

from fuzz.targets import TARGETS

if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
    sys.exit(f"{__doc__}\nThe targets: {', '.join(TARGETS)}")
with atheris.instrument_imports(include=["uav_runtime", "uav_training", "uav_sitl"]):
    folder = Path(tempfile.mkdtemp(prefix="uav-fuzz-"))
    opened = TARGETS[sys.argv[1]](folder)
    run, seeds = opened.__enter__()  # libFuzzer ends the process itself
    for seed in seeds:
        run(seed)
(corpus := folder / "corpus").mkdir()
for number, seed in enumerate(seeds):
    (corpus / str(number)).write_bytes(seed)
atheris.Setup([sys.argv[0], "-max_len=4096", "-len_control=0", "-timeout=20", *sys.argv[2:], str(corpus)], run)
atheris.Fuzz()
