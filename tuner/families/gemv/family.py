"""The `gemv` family's record."""

from tuner.families.common.family import Family
from tuner.families.gemv.candidates import propose
from tuner.families.gemv.cost import estimate_us
from tuner.families.gemv.launch import resized_arguments, steps
from tuner.families.gemv.resolve import READS, derive, resolve
from tuner.families.gemv.spec import GemvSpec
from tuner.model.solution import is_bare_tile

GEMV = Family(
    spec=GemvSpec,
    runs_on=lambda target: target.dialect != "host",
    takes_instruction=is_bare_tile,
    example_instruction=(2, 1),
    reads=lambda target: READS,
    derive=derive,
    resolve=resolve,
    propose=propose,
    estimate_us=estimate_us,
    plan=steps,
    resized_arguments=resized_arguments,
    compile_s=0.3,
)
