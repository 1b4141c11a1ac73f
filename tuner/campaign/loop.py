"""The campaign: build, check and time each candidate on each problem, and crown the winners."""

from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

from tuner.campaign.bench import Bench, Entrant
from tuner.campaign.worker import Worker, WorkerLost
from tuner.codegen.builder import Builder, BuildFailure
from tuner.devices.discovery import device_specs, open_device
from tuner.model.candidate import Candidate
from tuner.model.canonical import digest
from tuner.model.config import Config, Group
from tuner.model.errors import InputError
from tuner.model.launch import Binary
from tuner.model.measurement import Measurement, Status
from tuner.model.problem import Problem
from tuner.model.specs.base import KernelSpec
from tuner.model.specs.harness import HARNESS_SPECS
from tuner.runtime.plan import Inapplicable, Plan
from tuner.runtime.planner import make_plan
from tuner.space.grid import Survey, explain_rejections, survey
from tuner.store.database import Store
from tuner.store.records import CampaignResult, GroupResult, Standing

_FINALISTS = 4
_WITHIN_REACH = 1.1
_TIMEOUT_S = 60.0


def surveys_of(config: Config, builder: Builder) -> list[Survey]:
    found = [survey(group, builder.target) for group in config.groups]
    for group, result in zip(config.groups, found, strict=True):
        if not result.candidates:
            reasons = "\n  ".join(explain_rejections(group, result, builder.target))
            raise InputError(f"{group.name} has no valid solution for {builder.target.name}:\n  {reasons}")
    return found


class Campaign:
    def __init__(
        self, config: Config, builder: Builder, store: Store, device: str, advance: Callable[[int, int], None]
    ):
        self.config, self.builder, self.store, self.device, self.advance = config, builder, store, device, advance
        self.settings, self.target = config.settings, builder.target
        self.built: dict[KernelSpec, Binary | BuildFailure] = {}

    def run(self) -> None:
        surveys = surveys_of(self.config, self.builder)
        self.done, self.total = (
            0,
            sum(len(s.candidates) * len(g.problems) for s, g in zip(surveys, self.config.groups, strict=True)),
        )
        support = self.builder.require((*HARNESS_SPECS, *device_specs(self.target)))
        opener = partial(open_device, self.target, self.settings.device, support)
        harness: dict[KernelSpec, Binary] = {spec: support[spec] for spec in HARNESS_SPECS}
        self.store.begin(
            CampaignResult(self.config.name, self.target, self.device, self.builder.compiler.name, self.settings)
        )
        with closing(Worker(partial(Bench, opener, harness, self.settings))) as worker:
            for index, (group, found) in enumerate(zip(self.config.groups, surveys, strict=True)):
                self._group(worker, index, group, found)

    def _group(self, worker: Worker, index: int, group: Group, found: Survey) -> None:
        candidates = tuple(found.candidates)
        result = GroupResult(
            group.name, group.type, candidates, (), dict(found.rejected), tuple(found.no_effect), group.flushes
        )
        self.store.put_group(index, result)
        for number, problem in enumerate(group.problems):
            self.store.put_standing((index, number), problem, Standing(partial=True))
            self.store.put_standing(
                (index, number), problem, self._problem(worker, (index, number), problem, candidates)
            )

    def _plan(self, candidate: Candidate, problem: Problem) -> Plan | Inapplicable:
        try:
            return make_plan(candidate, problem, self.target, self.settings.limits)
        except Inapplicable as reason:
            return reason

    def _entrant(self, candidate: Candidate, plan: Plan | Inapplicable) -> Entrant | Measurement:
        if isinstance(plan, Inapplicable):
            return Measurement(Status.SKIPPED, message=str(plan))
        binaries = {}
        for spec in plan.kernels:
            if isinstance(binary := self.built[spec], BuildFailure):
                return Measurement(Status.NOT_BUILT, message=str(binary))
            binaries[spec] = binary
        return Entrant(plan, binaries, candidate.spec.short_sum)

    def _problem(
        self, worker: Worker, place: tuple[int, int], problem: Problem, candidates: tuple[Candidate, ...]
    ) -> Standing:
        plans = [self._plan(candidate, problem) for candidate in candidates]
        wanted = (spec for plan in plans if isinstance(plan, Plan) for spec in plan.kernels)
        self.built |= self.builder.build(spec for spec in wanted if spec not in self.built)
        timed: dict[int, tuple[Entrant, Measurement]] = {}
        best: float | None = None
        for number, (candidate, plan) in enumerate(zip(candidates, plans, strict=True)):
            entrant = self._entrant(candidate, plan)
            kernels = [self.builder.key(spec) for spec in plan.kernels] if isinstance(plan, Plan) else []
            key = digest(
                problem,
                candidate.spec,
                candidate.launch,
                kernels,
                self.device,
                self.settings.fills,
                self.settings.timing,
            )
            found = entrant if isinstance(entrant, Measurement) else self.store.find(key)
            if found is None:
                try:
                    found = worker.call("measure", problem, entrant, best, timeout_s=_TIMEOUT_S)
                except WorkerLost as lost:
                    found = Measurement(lost.status, message=str(lost))
            self.store.put_measurement((*place, number), key, problem, candidate, self.device, found)
            if found.time_us and isinstance(entrant, Entrant):
                timed[number], best = (entrant, found), min(best or found.time_us, found.time_us)
            self.done += 1
            self.advance(self.done, self.total)
        return self._crown(worker, problem, timed)

    def _crown(self, worker: Worker, problem: Problem, timed: Mapping[int, tuple[Entrant, Measurement]]) -> Standing:
        times = {number: found.time_us or 0.0 for number, (_, found) in timed.items()}
        ranked = sorted(times, key=times.__getitem__)[:_FINALISTS]
        if not ranked:
            return Standing()
        ranked = [number for number in ranked if times[number] <= _WITHIN_REACH * times[ranked[0]]]
        finals = {number: timed[number][1] for number in ranked}
        with suppress(WorkerLost):
            again = worker.call("finals", problem, [(timed[n][0], times[n]) for n in ranked], timeout_s=_TIMEOUT_S)
            finals = {
                n: replace(finals[n], time_us=t.median, spread=t.spread) for n, t in zip(ranked, again, strict=True)
            }
        winner = min(finals, key=lambda number: finals[number].time_us or 0)
        reach = (finals[winner].time_us or 0) * (1 + max(finals[winner].spread or 0, 0.005))
        self.store.put_binaries(timed[winner][0].binaries)
        return Standing(winner, finals, sum((found.time_us or 0) <= reach for found in finals.values()) - 1)
