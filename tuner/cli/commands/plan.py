"""`tuner plan`."""

import json
import sys

from tuner.cli.options import AsJson, ConfigFile, GlobalParameters, TargetName
from tuner.config.reader import read_config
from tuner.devices.discovery import choose_target
from tuner.space.grid import explain_rejections, survey


def command(
    config: ConfigFile, target: TargetName = "auto", as_json: AsJson = False, global_parameters: GlobalParameters = None
) -> None:
    """Count a config's solutions and problems, with no compiler and no GPU."""
    chosen = choose_target(target, need_device=False).target
    read = read_config(config, chosen, global_parameters or ())
    for note in read.notes:
        print(note, file=sys.stderr)
    groups = []
    for group in read.groups:
        found = survey(group, chosen)
        counts = {
            "permutations": group.permutations,
            "solutions": len(found.candidates),
            "kernels": len({candidate.spec for candidate in found.candidates}),
            "sizes": len(group.sizes),
            "problems": sum(len(problem.sizes) for problem in group.problems),
        }
        groups.append({"name": group.name, **counts, "rejected": dict(found.rejected), "no_effect": found.no_effect})
        if not as_json:
            print(f"{group.name}\n  " + ", ".join(f"{count} {name}" for name, count in counts.items()))
            for line in explain_rejections(group, found, chosen):
                print(f"  rejected by {line}")
            if found.no_effect:
                print(f"  no effect on {chosen.name}: {', '.join(found.no_effect)}")
    if as_json:
        print(json.dumps({"target": chosen.name, "groups": groups}, indent=2))
