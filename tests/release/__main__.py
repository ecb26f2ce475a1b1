"""Record a release's answers: `python -m tests.release PATH/TO/kstale COMMIT`."""

import json
import sys
from pathlib import Path

from tests.release.answers import record
from tests.sandbox.plane import ControlPlane

program, commit = sys.argv[1:]
with ControlPlane(leader_election=False) as plane:
    answers = record(plane, plane.folder, program)
lines = (f" {json.dumps(title)}: {json.dumps(answer)}" for title, answer in answers.items())
Path(__file__).with_name(f"answers-{commit}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
