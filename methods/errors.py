"""The faults that are the input's and not the program's. Each is shown as one plain sentence."""


class EvensiteError(Exception):
    """A fault that the user can mend. Exit statuses follow the BIDS execution draft."""

    exit_status = 1


class InvalidDatasetError(EvensiteError):
    """The input folder is not a dataset that Evensite reads."""

    exit_status = 16


class NothingMatchedError(EvensiteError):
    """The dataset is sound, but the selection leaves nothing to work on."""

    exit_status = 18


class UsageError(EvensiteError, ValueError):
    """The command or call asks for something impossible."""

    exit_status = 64


class DataError(EvensiteError, ValueError):
    """A file or an array holds something that cannot be used."""

    exit_status = 65


class ExcludedError(EvensiteError):
    """A documented rule sets this scan aside. In a study that is a result, not a failure."""

    exit_status = 65


def explain(error: Exception) -> str:
    """One sentence for the user."""
    if isinstance(error, EvensiteError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "Memory ran out; give the run more, or lower --nprocs."
    return f"A fault in Evensite ({type(error).__name__}: {error}); -v shows where."
