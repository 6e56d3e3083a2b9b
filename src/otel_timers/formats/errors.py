MAX_BYTES = 256 * 2**20
MAX_DEPTH = 1000


class InputError(Exception):
    """One line that names the place and the cause. `sources` puts the file's name in front."""


def too_deep() -> InputError:
    return InputError(f"nested deeper than the limit of {MAX_DEPTH} timers")
