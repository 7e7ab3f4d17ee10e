"""Requests and preemptible queues for CUDA, OpenCL and the host, over libcede."""

from cede._errors import (
    AlreadyWrappedError,
    DeviceError,
    Error,
    InvalidArgumentError,
    InvalidHandleError,
    OutOfResourcesError,
    TimedOutError,
    UnsupportedError,
)
from cede._library import sees_all_launches
from cede._queue import Queue
from cede._request import Request, request

__all__ = [
    "AlreadyWrappedError",
    "DeviceError",
    "Error",
    "InvalidArgumentError",
    "InvalidHandleError",
    "OutOfResourcesError",
    "Queue",
    "Request",
    "TimedOutError",
    "UnsupportedError",
    "request",
    "sees_all_launches",
]
