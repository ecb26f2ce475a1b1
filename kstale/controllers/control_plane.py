"""Whether the controller-manager or the scheduler has a leader. Only its Lease can show that."""

from kstale.cluster.view import View
from kstale.controllers.controller import Controller, ControllerState
from kstale.controllers.workloads import lease_of
from kstale.model import shapes
from kstale.model.resources import LEASES

_HOME = "kube-system"


def control_plane_component(view: View, name: str) -> Controller:
    """Managed clusters and limited users may not show the Lease, which is therefore no gap."""
    body = view.with_own_gaps().body(LEASES, shapes.Lease, _HOME, name)
    if not isinstance(body, shapes.Lease):
        unseen = "its Lease is not visible; `kstale lag` shows whether it works"
        return Controller(ControllerState.UNKNOWN, (unseen,))
    lease, now = lease_of(body), view.now()
    if lease.expires > now:
        return Controller(ControllerState.RUNNING, (f"{lease.ref} is being renewed",), lease=lease)
    pods = view.commands.kubectl("get", "pods", "-l", f"component={name}", namespace=_HOME)
    return Controller(ControllerState.DOWN, (lease.lapse(now),), lease=lease, fix=(pods,))
