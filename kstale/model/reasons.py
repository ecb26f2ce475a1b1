"""The kinds of cause that several parts of kstale know. Scripts read them, so none may be renamed.

A reason that belongs to one type is declared beside that type's rule, in `diagnose/why/rules/`.
"""

from enum import StrEnum


class Reason(StrEnum):
    NONE = ""
    """For a line of a drawn tree that is not a cause."""

    # Both for deletions and for objects that do not settle
    UNREADABLE = "Unreadable"
    PAUSED = "Paused"
    REFERENCE_MISSING = "ReferenceMissing"
    NODE_GONE = "NodeGone"
    NODE_NOT_READY = "NodeNotReady"

    # A controller's state
    CONTROLLER_RUNNING = "ControllerRunning"
    CONTROLLER_DOWN = "ControllerDown"
    CONTROLLER_LEADERLESS = "ControllerLeaderless"
    CONTROLLER_FORBIDDEN = "ControllerForbidden"
    CONTROLLER_NOT_VISIBLE = "ControllerNotVisible"
    CONTROLLER_UNKNOWN = "ControllerUnknown"

    # Why a controller is late, as `lag` finds it
    WATCH_CACHE_STALE = "WatchCacheStale"
    INFORMER_STALE = "InformerStale"
    CONTROLLER_BACKLOG = "ControllerBacklog"
    CONTROLLER_RATE_LIMITED = "ControllerRateLimited"
    CONTROLLER_THROTTLED = "ControllerThrottled"
    CONTROLLER_WEDGED = "ControllerWedged"
    CONTROLLER_SILENT = "ControllerSilent"
    WORKER_STUCK = "WorkerStuck"
    CACHE_NOT_SYNCED = "CacheNotSynced"
    WEBHOOK_SLOW = "WebhookSlow"

    # Admission, and the API server's backends
    WEBHOOK_UNAVAILABLE = "WebhookUnavailable"
    WEBHOOK_DENIED = "WebhookDenied"
    WEBHOOK_MUTATES = "WebhookMutates"
    POLICY_DENIED = "PolicyDenied"
    POLICY_PARAMETER_MISSING = "PolicyParameterMissing"
    VALIDATION_FAILED = "ValidationFailed"
    API_SERVICE_UNAVAILABLE = "APIServiceUnavailable"
    CONVERSION_WEBHOOK_UNAVAILABLE = "ConversionWebhookUnavailable"
    STORED_VERSION_DROPPED = "StoredVersionDropped"
    SERVICE_MISSING = "ServiceMissing"
    SERVICE_UNREADY = "ServiceUnready"

    # What holds a deletion
    BLOCKING_DEPENDENT = "BlockingDependent"
    DEPENDENT_NOT_COLLECTED = "DependentNotCollected"
    DEPENDENT_NOT_RELEASED = "DependentNotReleased"
    FOREGROUND_CYCLE = "ForegroundCycle"
    CONTENT_REMAINING = "ContentRemaining"
    UNDECRYPTABLE = "Undecryptable"
    CONTENT_DELETION_FAILED = "ContentDeletionFailed"
    NAMESPACE_WAITS_FOR_PODS = "NamespaceWaitsForPods"
    NAMESPACE_GONE = "NamespaceGone"
    INSTANCE_REMAINING = "InstanceRemaining"
    CLAIM_IN_USE = "ClaimInUse"
    VOLUME_BOUND = "VolumeBound"
    VOLUME_ATTACHED = "VolumeAttached"
    DETACH_FAILED = "DetachFailed"
    IN_USE = "InUse"
    SNAPSHOT_NOT_READY = "SnapshotNotReady"
    POD_BLOCKS_DRAIN = "PodBlocksDrain"
    BUDGET_BLOCKS_DRAIN = "BudgetBlocksDrain"
    KUBELET_NOT_DONE = "KubeletNotDone"
    DELETE_UNFINISHED = "DeleteUnfinished"

    # Why an object does not settle
    WAITING = "Waiting"
    IN_PROGRESS = "InProgress"
    JUST_CHANGED = "JustChanged"
    IGNORED = "Ignored"
    CONTROLLER_BUSY = "ControllerBusy"
    CONTROLLER_FAILING = "ControllerFailing"
    REPORTS_FAILURE = "ReportsFailure"
    NOT_READY = "NotReady"
    STALLED = "Stalled"
    NO_STATUS = "NoStatus"
    STATUS_UNCLEAR = "StatusUnclear"
    STUCK_DELETING = "StuckDeleting"
    CREATE_REFUSED = "CreateRefused"
    QUOTA_EXCEEDED = "QuotaExceeded"
    QUOTA_MISCOUNTED = "QuotaMiscounted"
    POD_SECURITY_REFUSED = "PodSecurityRefused"
    UNSCHEDULABLE = "Unschedulable"
    SCHEDULING_GATED = "SchedulingGated"
    IMAGE_PULL_FAILED = "ImagePullFailed"
    CONTAINER_FAILED = "ContainerFailed"
    CRASHING = "Crashing"
    POD_FAILED = "PodFailed"
    PODS_REPLACED = "PodsReplaced"
    RESIZE_FAILED = "ResizeFailed"
    KEY_MISSING = "KeyMissing"
    SIDECAR_LINGERS = "SidecarLingers"
    WRITERS_CONFLICT = "WritersConflict"
    RUN_OVERDUE = "RunOverdue"
    SCHEDULE_MISSED = "ScheduleMissed"
    NO_MATCHING_PODS = "NoMatchingPods"
    PORT_MISSING = "PortMissing"
    NO_ADDRESS = "NoAddress"
    NODE_UNHEALTHY = "NodeUnhealthy"
    RELEASE_FAILED = "ReleaseFailed"
    NOT_APPLIED = "NotApplied"
    RESTARTED = "Restarted"
    TEMPLATE_REPLACED = "TemplateReplaced"
    DELETED = "Deleted"


LASTING = frozenset(
    {
        Reason.WEBHOOK_DENIED,
        Reason.POLICY_DENIED,
        Reason.POD_SECURITY_REFUSED,
        Reason.VALIDATION_FAILED,
        Reason.STORED_VERSION_DROPPED,
        Reason.NAMESPACE_GONE,
        Reason.UNDECRYPTABLE,
        Reason.FOREGROUND_CYCLE,
        Reason.POD_FAILED,
        Reason.SIDECAR_LINGERS,
        Reason.WRITERS_CONFLICT,
        Reason.PORT_MISSING,
    }
)
"""The reasons that no retry helps with, and that no controller is expected to clear."""
