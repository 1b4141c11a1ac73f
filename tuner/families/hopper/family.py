"""The `hopper` family's record."""

from tuner.families.common.family import Family
from tuner.families.hopper.candidates import propose
from tuner.families.hopper.cost import estimate_us
from tuner.families.hopper.launch import steps
from tuner.families.hopper.resize import resized_arguments
from tuner.families.hopper.resolve import READS, derive, resolve
from tuner.families.hopper.spec import SLAB, HopperSpec
from tuner.model.architectures import Capability

HOPPER = Family(
    spec=HopperSpec,
    runs_on=lambda target: target.has(Capability.WGMMA),
    takes_instruction=lambda instruction: instruction[:1] == (SLAB,),
    example_instruction=(SLAB, 128, 16, 1, 1, 1, 1, 1, 1),
    reads=lambda target: READS,
    derive=derive,
    resolve=resolve,
    propose=propose,
    estimate_us=estimate_us,
    plan=steps,
    resized_arguments=resized_arguments,
    compile_s=0.9,
)
