"""Requests, preemptible queues and flows for CUDA, OpenCL and the host, over libcede."""

from cede._errors import (
    AlreadyWrappedError,
    DeviceError,
    Error,
    InvalidArgumentError,
    InvalidHandleError,
    OutOfResourcesError,
    TaskError,
    TimedOutError,
    UnsupportedError,
)
from cede._flow import Flow, FlowStats
from cede._group import Group, Signal
from cede._library import VERSION, sees_all_launches
from cede._queue import Queue
from cede._regions import Temporary, Use, read, update, write
from cede._request import Request, request
from cede._resident import Kernel
from cede._tasks import Batch

__version__ = VERSION
__all__ = [
    "AlreadyWrappedError",
    "Batch",
    "DeviceError",
    "Error",
    "Flow",
    "FlowStats",
    "Group",
    "InvalidArgumentError",
    "InvalidHandleError",
    "Kernel",
    "OutOfResourcesError",
    "Queue",
    "Request",
    "Signal",
    "TaskError",
    "Temporary",
    "TimedOutError",
    "UnsupportedError",
    "Use",
    "read",
    "request",
    "sees_all_launches",
    "update",
    "write",
]
