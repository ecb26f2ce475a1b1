"""Finding which lists a snapshot needs. The diagnoses look beyond one namespace."""

from kstale.cluster.view import View
from kstale.controllers.rights import Rights
from kstale.controllers.workloads import Workloads
from kstale.diagnose.doctor import checks
from kstale.diagnose.doctor.controllers import find_operators
from kstale.diagnose.finalizers.diagnosis import diagnose_scope
from kstale.diagnose.owners.audit import audit


def look_around(view: View, namespace: str | None) -> None:
    """Read what the diagnoses would, so that the caller can note which lists they need."""
    view.scan(namespace, cluster_scoped=True)
    audit(view, namespace)
    if namespace is not None:
        diagnose_scope(view, namespace, older_than=0)
        find_operators(view)
        _ = view.shared(Workloads), view.shared(Rights)
        checks.check_api_services(view)
        checks.check_webhooks(view, namespace)
