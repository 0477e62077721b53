"""Finds this process's rank and world size, from the launcher or a `DeviceMesh`."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from corrie.errors import InvalidInputError


def place_in_mesh(mesh: Any) -> tuple[int, int]:
    """This process's rank among the data-parallel dimensions of a `DeviceMesh`, and their size."""
    if not hasattr(mesh, "get_coordinate"):
        raise InvalidInputError(
            f'data_parallel takes a torch DeviceMesh, as in mesh["dp"], not {type(mesh).__name__}.'
        )
    if (coordinate := mesh.get_coordinate()) is None:
        raise InvalidInputError("This process is not in the mesh given as data_parallel.")
    return int(np.ravel_multi_index(tuple(coordinate), mesh.shape)), mesh.size()


def rank_and_world(
    rank: int | None, world_size: int | None, env: Mapping[str, str] = os.environ
) -> tuple[int, int]:
    """What was given; otherwise what torch.distributed, torchrun, Ray or Slurm says."""
    found = _launched_as(env) if rank is None or world_size is None else None
    if world_size is None:
        world_size = found[1] if found else 1
    if rank is None:
        if world_size > 1 and not found:
            raise InvalidInputError("world_size needs a rank: no launcher has set one.")
        rank = found[0] if found and world_size > 1 else 0
    if rank >= world_size:
        raise InvalidInputError(f"rank {rank} is not below the world_size, {world_size}.")
    return int(rank), int(world_size)


def place_in_group() -> tuple[int, int] | None:
    """This process's rank in the process group of torch.distributed, and the group's size."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return None


def _launched_as(env: Mapping[str, str]) -> tuple[int, int] | None:
    if place := place_in_group():
        return place
    pairs = [("RANK", "WORLD_SIZE")]
    # A batch script has these variables too, but runs as one process unless it calls srun.
    if "SLURM_STEP_ID" in env or "SLURM_JOB_ID" not in env:
        pairs += [("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"), ("SLURM_PROCID", "SLURM_NTASKS")]
    for rank, world_size in pairs:
        if env.get(rank, "").isdecimal() and env.get(world_size, "").isdecimal():
            return int(env[rank]), int(env[world_size])
    if ray_train := sys.modules.get("ray.train"):
        with suppress(RuntimeError, AttributeError):  # Outside a training worker.
            context = ray_train.get_context()
            return int(context.get_world_rank() or 0), int(context.get_world_size() or 1)
    return None
