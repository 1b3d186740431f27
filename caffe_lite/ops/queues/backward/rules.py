"""No gradient flows through a queue."""

from caffe_lite.ops.schema.gradients import no_gradient

no_gradient("EnqueueBlobs", "SafeEnqueueBlobs")
no_gradient("DequeueBlobs", "SafeDequeueBlobs", "WeightedSampleDequeueBlobs", "DequeueRebatchingQueue")
