"""The exceptions that the native module raises."""


class Error(RuntimeError):
    """A call has failed. This class itself stands for an error of the vendor's driver."""


class InvalidError(Error, ValueError):
    """An argument does not fit the call, which has changed nothing."""


class UnavailableError(Error):
    """There is no such driver or GPU, or this build has no code for it."""


class FaultError(Error):
    """The simulator or the emulator found a fault. The kernel's outputs may be partly written."""
