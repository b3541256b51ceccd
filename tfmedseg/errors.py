"""The errors that users are meant to read: each names the file, the cause and the remedy."""


class TfmedsegError(ValueError):
    """A mistake that the user can mend. The command line prints it without a traceback."""


class InputError(TfmedsegError):
    """A file, folder or array cannot be used as it is (exit code 1)."""


class UsageError(TfmedsegError):
    """The call itself is wrong (exit code 2)."""
