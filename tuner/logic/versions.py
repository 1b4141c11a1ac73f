"""The refusal of something that a later release stored."""

from tuner.model.errors import InputError


def later_format(what: object, version: int, known: int) -> InputError:
    return InputError(f"{what} has format {version}, and this release reads up to {known}: upgrade gemm-tuner")
