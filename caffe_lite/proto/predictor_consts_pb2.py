"""Caffe2's messages. Generated from predictor_consts.proto by scripts/generate_proto.py; do not edit."""
from caffe_lite.proto import caffe2_pb2 as _caffe2
from google.protobuf.internal import builder as _builder

DESCRIPTOR = _caffe2.DESCRIPTOR.pool.AddSerializedFile(b'\n\x16predictor_consts.proto\x12\x06caffe2"\xa3\x05\n\x0fPredictorConsts\x12$\n\x0cMETA_NET_DEF\x18\x01 \x01(\t:\x0e!!META_NET_DEF\x120\n\x12PREDICTOR_DBREADER\x18\x02 \x01(\t:\x14!!PREDICTOR_DBREADER\x122\n\x14PARAMETERS_BLOB_TYPE\x18\x03 \x01(\t:\x14PARAMETERS_BLOB_TYPE\x12*\n\x10INPUTS_BLOB_TYPE\x18\x04 \x01(\t:\x10INPUTS_BLOB_TYPE\x12,\n\x11OUTPUTS_BLOB_TYPE\x18\x05 \x01(\t:\x11OUTPUTS_BLOB_TYPE\x122\n\x14GLOBAL_INIT_NET_TYPE\x18\x06 \x01(\t:\x14GLOBAL_INIT_NET_TYPE\x124\n\x15PREDICT_INIT_NET_TYPE\x18\x07 \x01(\t:\x15PREDICT_INIT_NET_TYPE\x12*\n\x10PREDICT_NET_TYPE\x18\x08 \x01(\t:\x10PREDICT_NET_TYPE\x12*\n\x10SINGLE_PREDICTOR\x18\t \x01(\t:\x10SINGLE_PREDICTOR\x12(\n\x0fMULTI_PREDICTOR\x18\n \x01(\t:\x0fMULTI_PREDICTOR\x122\n\x14TRAIN_INIT_PLAN_TYPE\x18\x0b \x01(\t:\x14TRAIN_INIT_PLAN_TYPE\x12(\n\x0fTRAIN_PLAN_TYPE\x18\x0c \x01(\t:\x0fTRAIN_PLAN_TYPE\x12(\n\x0fSHAPE_INFO_BLOB\x18\r \x01(\t:\x0fSHAPE_INFO_BLOB\x126\n\x14DEFERRED_BLOB_READER\x18\x0e \x01(\t:\x18__DEFERRED_BLOB_READER__')
_builder.BuildMessageAndEnumDescriptors(DESCRIPTOR, globals())
_builder.BuildTopDescriptorsAndMessages(DESCRIPTOR, __name__, globals())

