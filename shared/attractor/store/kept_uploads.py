"""An upload that stays with its import job, so that it can be read again with other choices."""

import json
import shutil

from attractor.errors import AttractorError, Conflict
from attractor.records.job import JobRecord
from attractor.specs.imports import Import, Reading, upload_key
from attractor.store import Store
from attractor.store.admit import admit
from attractor.store.jobs import new_id


def is_kept(store: Store, job_id: str) -> bool:
    """Whether this job's upload should outlast its end."""
    ((status, spec),) = store.jobs.fields([job_id], "status", "spec")
    return status != "canceled" and bool(json.loads(spec or "{}").get("keep_upload"))


def has_upload(store: Store, job: JobRecord) -> bool:
    """A backup does not hold it, so a restored job has none."""
    return bool(job.spec.get("keep_upload")) and any(store.blobs.list(f"scratch/{job.id}"))


def read_again(store: Store, job: JobRecord, name: str | None, read: Reading) -> str:
    """Gives the id of a new import job, which has its own copy of the upload."""
    store.viewer.require_own(job.account, "job")
    if not has_upload(store, job):
        raise Conflict("This job did not keep an upload. Upload the files again, with `keep_upload`.")
    spec = Import.model_validate(job.spec).model_copy(update={"name": name or job.name, "read": read})
    blobs, job_id = store.blobs, new_id()
    try:
        for blob in list(blobs.list(f"scratch/{job.id}")):
            with blobs.write(upload_key(job_id, blob.key.rpartition("/")[2])) as copy:
                shutil.copyfile(blobs.path(blob.key), copy)
        return admit(store, spec, job_id=job_id)
    except (AttractorError, OSError):
        if not store.jobs.field(job_id, "id"):
            blobs.clear(f"scratch/{job_id}")
        raise
