"""One exception for each of the library's statuses."""


class Error(Exception):
    """The base of cede's exceptions."""


class TimedOutError(Error, TimeoutError):
    """A wait gave up. The work runs on."""


class InvalidArgumentError(Error, ValueError):
    """A value is out of range, or a call is not allowed from where it was made."""


class InvalidHandleError(Error):
    """The queue is closed, or the stream is not one that the driver knows."""


class AlreadyWrappedError(Error):
    """The stream belongs to another Queue."""


class UnsupportedError(Error):
    """The device, the queue or the way the program was started cannot do that."""


class OutOfResourcesError(Error):
    """Memory, threads or queues have run out."""


class DeviceError(Error):
    """The driver failed; the message has its error."""


class TaskError(Error):
    """A flow's task raised an exception, which is this one's cause, or was dropped after Ctrl-C."""


TIMED_OUT = 1

BY_STATUS: dict[int, type[Error]] = {
    TIMED_OUT: TimedOutError,
    2: InvalidArgumentError,
    3: InvalidHandleError,
    4: AlreadyWrappedError,
    5: UnsupportedError,
    6: OutOfResourcesError,
    7: DeviceError,
}
