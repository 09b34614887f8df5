"""Running jobs: from the cache where they have finished before, and otherwise on a runner."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from base_models.core import BlendError
from blend.progress import Progress
from blend.runners import Runner
from blend.storage.cache import JobCache, code_version, fingerprint
from blend.training.jobs import Job, Result, Workload, run_job


class Dispatcher:
    def __init__(self, workload: Workload, runner: Runner, cache: JobCache, progress: Progress) -> None:
        self.workload, self.runner, self.cache, self.progress = workload, runner, cache, progress

    def run(self, jobs: Sequence[Job], title: str) -> dict[Job, Result]:
        """Each job's result. It is cached as soon as it finishes, so an interrupted run resumes."""
        keys = {job: self._key(job) for job in jobs}
        results = {job: found for job in jobs if (found := self.cache.get(keys[job])) is not None}
        if results:
            self.progress.say(f"{title}: {len(results)} of {len(jobs)} jobs found in the cache.")
        costs = {job: self.workload.cost(job) for job in jobs if job not in results}
        if not costs:
            return results
        waiting = sorted(costs, key=lambda job: -costs[job].seconds)  # So that no long job starts last.
        with self.progress.bar(title, sum(cost.seconds for cost in costs.values())) as show:
            finished = self.runner.map(
                _run_numbered,
                self.workload,
                enumerate(waiting),
                memory=lambda numbered: costs[numbered[1]].memory,
                ordered=False,
            )
            for number, result in finished:
                results[waiting[number]] = result
                self.cache.put(keys[waiting[number]], result)
                show(sum(costs[job].seconds for job in waiting if job in results))
        return results

    def _key(self, job: Job) -> str | None:
        if self.cache.enabled and (version := code_version(job.model)):
            with suppress(BlendError):  # Settings that cannot be saved cannot be compared either.
                model = self.workload.to_fit(job)
                return fingerprint(self._split_keys[job.fold], model, self.workload.seed, version)
        return None

    @cached_property
    def _split_keys(self) -> dict[int | None, str]:
        data = fingerprint(self.workload.ratings)
        return {None: data} | {n: fingerprint(data, n, *fold) for n, fold in enumerate(self.workload.folds)}


def _run_numbered(workload: Workload, numbered: tuple[int, Job]) -> tuple[int, Result]:
    return numbered[0], run_job(workload, numbered[1])
