"""The error that users are meant to see."""


class InputError(ValueError):
    """Bad usage or input. The message names the file, the place, the cause and the way out."""


def not_utf8(path: str) -> InputError:
    return InputError(f"{path}: the encoding is not UTF-8 (UTF-16 and Windows code pages are not read); save as UTF-8")
