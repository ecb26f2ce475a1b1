"""`make sandbox`: keep the sandbox up, to try kstale on."""

import contextlib
import signal
import sys
from pathlib import Path

from tests.sandbox.broken import stuck_namespace
from tests.sandbox.informers import Controllers
from tests.sandbox.plane import ControlPlane
from tests.sandbox.running import BIN
from tests.sandbox.staging import Stage
from tests.sandbox.tools import controllers_program, program


def main():
    controllers_program()
    print("Starting the sandbox.", flush=True)
    with ControlPlane(leader_election=False) as plane, Controllers(plane) as controllers:
        Stage(plane.api, "shop").workload("Deployment", "web", replicas=3)
        stuck_namespace(plane.api, "legacy")
        print(
            f"""
In another terminal:

  export KUBECONFIG={plane.kubeconfig}
  export PATH={BIN}:{Path(program("kubectl")).parent}:$PATH
  kstale lag --metrics-url {controllers.url} --watch
  kstale doctor -A

Enter stalls or releases the informers and the controller-manager. Ctrl-C ends it all.""",
            flush=True,
        )
        while sys.stdin.readline():
            with controllers.relay.stalled(), plane.manager_relay.stalled():
                print("Stalled.", flush=True)
                sys.stdin.readline()
            print("Released.", flush=True)
        signal.pause()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        main()
