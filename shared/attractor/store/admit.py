"""Plans a valid spec, and either accepts it as a job or refuses it."""

from attractor.errors import InvalidInput
from attractor.plan import plan, sweep
from attractor.specs.base import GPU_COST, JobSpec
from attractor.specs.sweep import Sweep
from attractor.store import Store, usage
from attractor.store.jobs import InputDeleted, Planned, new_id, upload_bytes


def admit(store: Store, spec: JobSpec, *, key: str | None = None, job_id: str | None = None) -> str:
    """Gives the job's id. An upload chooses `job_id` beforehand, to write its files under it."""
    try:
        return _admit(store, spec, key, job_id or new_id())
    except InputDeleted:  # The name now means an earlier version, or nothing.
        return _admit(store, spec, key, job_id or new_id())


def _admit(store: Store, spec: JobSpec, key: str | None, job_id: str) -> str:
    lookup = store.lookup()
    try:
        planned = sweep.children(spec, lookup) if isinstance(spec, Sweep) else [(spec, plan(spec, lookup))]
        gpu_alive = any(work.cost > GPU_COST for _, work in planned) and "gpu" in store.workers.lanes()
        jobs = [Planned(each, work.lane(each.device, gpu_alive), work) for each, work in planned]
        store.workers.check_room((job.lane, job.work.footprint) for job in jobs)
        quota = usage.require_room(store, upload_bytes(spec))
    except InvalidInput:  # A repeated submit gets its job even if the data has since been deleted.
        if key and (earlier := store.jobs.keyed(key, spec)):
            return earlier
        raise
    if isinstance(spec, Sweep):
        return store.jobs.submit(job_id, Planned(spec, "quick"), lookup.pinned, jobs, key, quota.jobs)
    return store.jobs.submit(job_id, jobs[0], lookup.pinned, key=key, most_own=quota.jobs)
