"""Tasks: steps that run side by side, with their setups and outputs. A `session` runs them."""

from caffe_lite.python.net_builder.setups import SetupNets
from caffe_lite.python.task.nodes import Cluster, Node, WorkspaceType
from caffe_lite.python.task.outputs import TaskOutput, TaskOutputList
from caffe_lite.python.task.tasks import Task, TaskGroup, final_output

__all__ = [
    "Cluster",
    "Node",
    "SetupNets",
    "Task",
    "TaskGroup",
    "TaskOutput",
    "TaskOutputList",
    "WorkspaceType",
    "final_output",
]
