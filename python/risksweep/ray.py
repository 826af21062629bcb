"""Sweeps on a Ray cluster. It needs the extra `risksweep[ray]`, on the workers too, and no shared file system."""

from __future__ import annotations

import hashlib
import os
import shutil
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import ray

from . import _native
from ._keywords import request_of
from ._request import Request
from ._results import Result
from ._settings import Settings
from ._sweep import declare_settings, progress_bar

if TYPE_CHECKING:
    from typing_extensions import Unpack

SHARDS_PER_WORKER = 4
# A shard travels as one object.
MOST_RUNS_PER_SHARD = 500_000
MOST_SHARDS = 10_000


def _with(request: Request, **settings: object) -> Request:
    return replace(request, settings=request.settings | {name: str(value) for name, value in settings.items()})


def _run_shard(request: Request, shipped: dict[str, bytes], shard: str) -> dict[str, bytes]:
    """On a worker: returns the files of the shard's folder. The `shipped` inputs are on the driver's disk already."""
    with TemporaryDirectory(prefix="risksweep-") as name:
        _native.Sweep(_with(replace(request, files=request.files | shipped), shard=shard), Path(name)).run(None)
        known = {hashlib.sha256(text).hexdigest() for text in shipped.values()}
        paths = (path for path in Path(name).rglob("*") if path.is_file() and path.name not in known)
        return {path.relative_to(name).as_posix(): path.read_bytes() for path in paths}


def _keep(files: dict[str, bytes], folder: Path) -> None:
    """The folder gets its name only once all of it is on the disk."""
    unfinished = folder.with_name(folder.name + ".partial")
    for name, text in files.items():
        (unfinished / name).parent.mkdir(parents=True, exist_ok=True)
        with open(unfinished / name, "wb") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
    unfinished.rename(folder)


@declare_settings
def run(
    *,
    shards: int | None = None,
    num_cpus: int = 1,
    num_gpus: float = 0,
    options: Mapping[str, Any] | None = None,
    progress: bool | None = None,
    **settings: Unpack[Settings],
) -> Result:
    """Runs a sweep as `risksweep.run` does, and with the same bytes, as `shards` Ray tasks.

    Each task takes `num_cpus` and `num_gpus`, and any other Ray `options`, such as `max_retries`. By default there are
    four shards for each task that the cluster has room for. Finished shards wait in the folder `OUT.shards` until all
    are merged, so the same call resumes.
    """
    for name in {"shard", "reuse"} & settings.keys():
        raise TypeError(f"{name} is not available on Ray")
    result, request = Result(settings.pop("out", None) or None), request_of(settings)
    # The driver need have neither the workers' GPUs nor their instruction set.
    here = replace(request, settings={k: v for k, v in request.settings.items() if k not in ("devices", "isa")})
    here = _with(here, backend="cpu")
    whole = _native.Sweep(here, None)
    for doubt in whole.doubts:
        warnings.warn(doubt, stacklevel=2)
    if whole.is_in(result.path):
        return result

    if not ray.is_initialized():
        ray.init()
    waiting = result.path.with_name(result.path.name + ".shards")
    if kept := sorted(waiting.glob("*-of-*[0-9]")):
        shards = int(kept[0].name.rpartition("-")[2])
    elif shards is None:
        resource, each = ("GPU", num_gpus) if num_gpus else ("CPU", num_cpus)
        room = max(1, int(ray.cluster_resources().get(resource, 0) / each))
        shards = min(max(SHARDS_PER_WORKER * room, whole.runs // MOST_RUNS_PER_SHARD), whole.runs, MOST_SHARDS)
    _native.Sweep(_with(here, shard=f"0/{shards}"), None)
    folders = {f"{index}/{shards}": waiting / f"{index}-of-{shards}" for index in range(shards)}
    missing = [
        shard
        for shard, folder in folders.items()
        if not (folder.exists() and _native.Sweep(_with(here, shard=shard), None).is_in(folder))
    ]

    request.settings = {"threads": str(num_cpus), "backend": "cuda" if num_gpus else "cpu"} | request.settings
    on_disk = set(whole.inputs) - request.models.keys() - request.files.keys()
    shipped = {name: Path(name).read_bytes() for name in on_disk}
    # A worker that has used a GPU stays bound to it, so it has to end with its task. `.options()` cannot say that.
    lifetime = {"max_calls": 1} if num_gpus else {}
    task = ray.remote(num_cpus=num_cpus, num_gpus=num_gpus, **{**lifetime, **(options or {})})(_run_shard)
    arguments = ray.put(request), ray.put(shipped)
    pending = {task.remote(*arguments, shard): shard for shard in missing}
    try:
        with progress_bar(whole.runs, progress) as tell:
            while pending:
                for done in ray.wait(list(pending), timeout=0.2)[0]:
                    _keep(ray.get(done), folders[pending.pop(done)])
                tell(whole.runs * (shards - len(pending)) // shards)
    finally:
        for unfinished in pending:
            ray.cancel(unfinished)

    _native.merge(list(folders.values()), result.path)
    for folder in folders.values():
        shutil.rmtree(folder)
    if not any(waiting.iterdir()):
        waiting.rmdir()
    return result
