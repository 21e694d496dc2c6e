"""Faults that a user can put right, shown as one message with no traceback."""

from collections.abc import Sequence


class InputError(Exception):
    """The message names the file or setting, the fault and the remedy."""


def raise_faults(faults: Sequence[str]) -> None:
    """Raise one error that lists every fault, or return when there is none."""
    distinct = list(dict.fromkeys(faults))
    if len(distinct) == 1:
        raise InputError(distinct[0])
    if distinct:
        listing = "\n".join(f"  - {fault}" for fault in distinct)
        raise InputError(f"{len(distinct)} faults:\n{listing}")
