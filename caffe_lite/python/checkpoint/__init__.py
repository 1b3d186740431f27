"""Jobs that run in epochs, are saved after each, and resume from any."""

from caffe_lite.python.checkpoint.jobs import Job, JobRunner, UploadTaskGroupBuilder, epoch_limiter
from caffe_lite.python.checkpoint.managers import (
    CheckpointManager,
    MultiNodeCheckpointManager,
    db_name,
    get_ckpt_filename,
)

__all__ = [
    "CheckpointManager",
    "Job",
    "JobRunner",
    "MultiNodeCheckpointManager",
    "UploadTaskGroupBuilder",
    "db_name",
    "epoch_limiter",
    "get_ckpt_filename",
]
